use kernstream_loom::sync::{Decision, Verdict};

use crate::support::*;

#[test]
fn one_decision_wins_and_stands() {
    exhaustive(|| {
        let verdict = Verdict::default();
        let _race = explore();
        let won =
            race(|| verdict.decide(Decision::Succeeded), || verdict.decide(Decision::Abandoned));
        assert_eq!(won, (verdict.is(Decision::Succeeded), verdict.is_abandoned()));
        won
    })
    .ends_in([(true, false), (false, true)]);
}
