//! The documented semantics as a sequential machine, which shares nothing with the runtime.
//!
//! It takes one step at a time: a [call](Model::call) of the program, or the oldest task of a
//! stream [running](Model::run). A step is refused if it would not give what the history saw.

use kernstream::ErrorKind::{self, *};
use kernstream::FailureMode;

use super::history::{Call, Cause, History, Outcome, Report};
use super::memory::Memory;
use super::program::{Fault, Kind, Reach};

/// `Err` says which rule stands in the way.
pub type Step = Result<(), &'static str>;

pub fn require(holds: bool, rule: &'static str) -> Step {
    holds.then_some(()).ok_or(rule)
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Model {
    /// By stream.
    modes: Vec<FailureMode>,
    dropped_streams: Vec<usize>,
    tasks: Vec<Task>,
    memory: Memory,
    /// Each that was given, and whether it failed.
    signals: Vec<(usize, bool)>,
    /// In the order in which they happened.
    failures: Vec<Failure>,
    /// Those in force, with the tasks that caused them.
    stops: Vec<(Reach, usize)>,
    joins: Vec<Cover>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Task {
    mode: FailureMode,
    resolved: bool,
    retired: bool,
    /// The task whose failure stopped it.
    stopped_by: Option<usize>,
    /// A recorded event's.
    cover: Option<Cover>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Failure {
    task: usize,
    /// By stream, context and device joins.
    consumed: [bool; 3],
}

/// How things stood when a join or an event was made.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Cover {
    reach: Reach,
    tasks: usize,
    stops: Vec<(Reach, usize)>,
    consumed: Vec<usize>,
}

fn channel(reach: Reach) -> usize {
    match reach {
        Reach::Stream(_) => 0,
        Reach::Context(_) => 1,
        Reach::Device => 2,
    }
}

impl History {
    fn includes(&self, reach: Reach, stream: usize) -> bool {
        [Reach::Stream(stream), Reach::Context(self.contexts[stream]), Reach::Device]
            .contains(&reach)
    }

    fn meet(&self, one: Reach, other: Reach) -> bool {
        (0..self.contexts.len()).any(|at| self.includes(one, at) && self.includes(other, at))
    }

    fn error(&self, task: usize) -> Option<Report> {
        self.tasks[task].outcome.as_ref().err().copied()
    }

    /// The task's error has this kind, and one of these root causes; with none, it is its own.
    fn ends_with(&self, task: usize, kind: ErrorKind, roots: &[Cause]) -> Step {
        let error = self.error(task).ok_or("the task cannot succeed")?;
        require(error.own.kind == kind, "the task's error is of another kind")?;
        let rooted =
            if roots.is_empty() { error.root == error.own } else { roots.contains(&error.root) };
        require(rooted, "the task's error has another root cause")
    }
}

impl Model {
    pub fn new(history: &History) -> Self {
        Self { modes: vec![FailureMode::SkipDependents; history.contexts.len()], ..Self::default() }
    }

    /// Whether the task was seen to be done before this call.
    pub fn is_due(history: &History, task: usize, call: usize) -> bool {
        history.tasks[task].done_before.is_some_and(|before| before <= call)
    }

    pub fn call(&mut self, history: &History, call: usize) -> Step {
        let late = |task: usize| !self.tasks[task].resolved && Self::is_due(history, task, call);
        require(!self.pending().any(late), "a pending task was said to be done")?;
        match history.calls[call] {
            Call::Submitted => self.submit(history)?,
            Call::Refused { stream, kernel, error } => {
                let foreign = kernel && history.contexts[stream] != 0;
                let stopped =
                    self.stop_causes(history, stream).any(|cause| cause.root == error.root);
                let justified = match error.own.kind {
                    InvalidArgument => foreign,
                    kind => kind == Stopped && stopped,
                };
                require(justified, "nothing justifies the refusal")?;
            }
            Call::SetMode(stream, mode) => self.modes[stream] = mode,
            Call::Cancelled(task, said) => {
                require(said != self.tasks[task].resolved, "only a pending task is cancelled")?;
                if said {
                    self.call_off(history, task, None)?;
                }
            }
            Call::Aborted(stream) => self.call_off_all(history, Reach::Stream(stream), None)?,
            Call::Resumed(reach) => {
                self.stops.retain(|&(stop, _)| {
                    !(history.meet(stop, reach) && channel(stop) <= channel(reach))
                });
                for failure in &mut self.failures {
                    if history.includes(reach, history.tasks[failure.task].stream) {
                        failure.consumed = [true; 3];
                    }
                }
            }
            Call::Signalled { signal, failed } => self.signals.push((signal, failed)),
            Call::JoinBegan(reach) => self.joins.push(self.cover(reach)),
            Call::JoinEnded(join, ref outcome) => self.end_join(history, join, outcome)?,
            Call::Awaited(task) => require(self.tasks[task].resolved, "the task is pending")?,
            Call::HostRead(buffer, ref outcome) => {
                let busy = self.pending().any(|task| history.tasks[task].work.writes(buffer));
                require(!busy, "a read waits for writers")?;
                self.memory.host_read(buffer, outcome)?;
            }
            Call::HostOverwrote(buffer, value) => {
                let busy = self.pending().any(|task| history.tasks[task].work.uses(buffer));
                require(!busy, "a write waits for every user")?;
                self.memory.host_overwrite(buffer, value);
            }
            Call::Allocated => self.memory.allocate(),
            Call::StreamDropped(stream) => self.dropped_streams.push(stream),
        }
        Ok(())
    }

    fn submit(&mut self, history: &History) -> Step {
        let (id, task) = (self.tasks.len(), &history.tasks[self.tasks.len()]);
        let stopped = self.stop_causes(history, task.stream).next().is_some();
        let cover =
            (task.work.kind == Kind::Record).then(|| self.cover(Reach::Stream(task.stream)));
        match &cover {
            Some(cover) if stopped => self.reports(history, cover, &task.outcome)?,
            _ => require(!stopped, "a stopped stream takes no task")?,
        }
        let foreign = history.tasks[id].work.is_kernel() && history.contexts[task.stream] != 0;
        require(!foreign, "a kernel cannot use another context's buffer")?;
        let mode = self.modes[task.stream];
        self.tasks.push(Task {
            mode,
            resolved: stopped,
            retired: stopped,
            stopped_by: None,
            cover,
        });
        Ok(())
    }

    /// The tasks that have not retired.
    pub fn pending(&self) -> impl Iterator<Item = usize> {
        (0..self.tasks.len()).filter(|&task| !self.tasks[task].retired)
    }

    /// Whether it is its stream's oldest, and no earlier task conflicts with it.
    pub fn is_next(&self, history: &History, id: usize) -> bool {
        let task = &history.tasks[id];
        let earlier = self.pending().take_while(|&other| other < id);
        !earlier
            .map(|other| &history.tasks[other])
            .any(|other| other.stream == task.stream || other.work.conflicts_with(&task.work))
    }

    /// Runs and retires a task that [is next](Self::is_next).
    pub fn run(&mut self, history: &History, id: usize) -> Step {
        let (task, mode) = (&history.tasks[id], self.tasks[id].mode);
        if let Some(cover) = &self.tasks[id].cover {
            self.reports(history, cover, &task.outcome)?;
        } else if !self.tasks[id].resolved {
            match self.verdict(history, id)? {
                Some((kind, roots)) => {
                    history.ends_with(id, kind, &roots)?;
                    self.fail(history, id)?;
                }
                None => self.memory.execute(&task.work, &task.outcome)?,
            }
        }
        if let Some(error) = history.error(id).filter(|_| mode != FailureMode::Continue) {
            self.memory.mark(&task.work, error.root);
        }
        (self.tasks[id].resolved, self.tasks[id].retired) = (true, true);
        Ok(())
    }

    /// How the task fails, if it does, and the root causes that it may name.
    fn verdict(
        &self,
        history: &History,
        id: usize,
    ) -> Result<Option<(ErrorKind, Vec<Cause>)>, &'static str> {
        let work = &history.tasks[id].work;
        let roots = match work.kind {
            Kind::WaitForTask(other) => {
                require(self.tasks[other].resolved, "the awaited task is pending")?;
                Vec::from_iter(history.error(other).map(|error| error.root))
            }
            Kind::WaitForSignal(signal) => {
                let given = self.signals.iter().find(|(given, _)| *given == signal);
                let (_, failed) = given.ok_or("the signal was not given")?;
                Vec::from_iter(failed.then_some(Cause { kind: TaskFailed, task: None }))
            }
            _ if self.tasks[id].mode == FailureMode::Continue => Vec::new(),
            _ => self.memory.marks_read_by(work),
        };
        Ok(match work.fault {
            _ if !roots.is_empty() => Some((DependencyFailed, roots)),
            Some(Fault::Hangs) if work.is_kernel() => Some((Timeout, roots)),
            Some(_) => Some((TaskFailed, roots)),
            None => None,
        })
    }

    fn fail(&mut self, history: &History, id: usize) -> Step {
        let stream = history.tasks[id].stream;
        let context = history.contexts[stream];
        let in_context =
            |failure: &&Failure| history.contexts[history.tasks[failure.task].stream] == context;
        let fed = history.failures[context].get(self.failures.iter().filter(in_context).count());
        require(fed.copied() == history.error(id), "`failures()` gave another failure here")?;
        self.failures.push(Failure { task: id, consumed: [false; 3] });
        self.tasks[id].resolved = true;
        let reach = match self.tasks[id].mode {
            FailureMode::StopStream => Reach::Stream(stream),
            FailureMode::StopContext => Reach::Context(context),
            _ => return Ok(()),
        };
        self.stops.push((reach, id));
        self.call_off_all(history, reach, Some(id))
    }

    /// A recorded event is no work, and stays.
    fn call_off_all(&mut self, history: &History, reach: Reach, stop: Option<usize>) -> Step {
        for id in 0..self.tasks.len() {
            let Task { resolved, cover, .. } = &self.tasks[id];
            if !resolved && cover.is_none() && history.includes(reach, history.tasks[id].stream) {
                self.call_off(history, id, stop)?;
            }
        }
        Ok(())
    }

    fn call_off(&mut self, history: &History, id: usize, stop: Option<usize>) -> Step {
        match stop.and_then(|cause| history.error(cause)) {
            Some(cause) => history.ends_with(id, Stopped, &[cause.root])?,
            None => history.ends_with(id, Cancelled, &[])?,
        }
        // It may be running, and may finish.
        if self.is_next(history, id) && self.verdict(history, id) == Ok(None) {
            self.memory.blur(&history.tasks[id].work);
        }
        (self.tasks[id].resolved, self.tasks[id].stopped_by) = (true, stop);
        Ok(())
    }

    fn stop_causes(&self, history: &History, stream: usize) -> impl Iterator<Item = Report> {
        let stops = self.stops.iter().filter(move |(reach, _)| history.includes(*reach, stream));
        stops.filter_map(|&(_, cause)| history.error(cause))
    }

    fn cover(&self, reach: Reach) -> Cover {
        let consumed = self.failures.iter().filter(|failure| failure.consumed[channel(reach)]);
        let consumed = consumed.map(|failure| failure.task).collect();
        Cover { reach, tasks: self.tasks.len(), stops: self.stops.clone(), consumed }
    }

    /// Unlike an event, a join leaves out what was consumed while it waited.
    fn end_join(&mut self, history: &History, join: usize, outcome: &Outcome) -> Step {
        let Cover { reach, tasks, ref stops, .. } = self.joins[join];
        let cover = Cover { tasks, stops: stops.clone(), ..self.cover(reach) };
        require(!self.pending().any(|task| cover.has(history, task)), "a covered task is pending")?;
        self.reports(history, &cover, outcome)?;
        for failure in &mut self.failures {
            failure.consumed[channel(reach)] |= cover.has(history, failure.task);
        }
        Ok(())
    }

    /// The first failure that it covers, or the cause of a stop that concerns it.
    fn reports(&self, history: &History, cover: &Cover, outcome: &Outcome) -> Step {
        let failed = self.failures.iter().map(|failure| failure.task);
        let mut unconsumed = failed.filter(|task| !cover.consumed.contains(task));
        let first = unconsumed.find(|&task| cover.has(history, task));
        let (mut must_fail, mut allowed) = (first.is_some(), Vec::from_iter(first));
        for &(reach, cause) in self.stops.iter().filter(|stop| history.meet(stop.0, cover.reach)) {
            // A stop may end with its stream, which nobody could resume.
            let kept = |task: usize| !self.dropped_streams.contains(&history.tasks[task].stream);
            let touched =
                |&task: &usize| task == cause || self.tasks[task].stopped_by == Some(cause);
            let mut touched =
                (0..cover.tasks).filter(touched).filter(|&task| cover.has(history, task));
            let (was_in_force, is_wide) =
                (cover.stops.contains(&(reach, cause)), channel(reach) == 1);
            // Another stream's stop can catch a covered task between its result and its retiring.
            let is_another_streams = cover.reach != Reach::Stream(history.tasks[cause].stream);
            if was_in_force || cover.has(history, cause) || (is_wide && is_another_streams) {
                allowed.push(cause);
            }
            must_fail |= (was_in_force && (is_wide || kept(cause))) || touched.any(kept);
        }
        match outcome {
            Ok(_) => require(!must_fail, "a failure reads as success"),
            Err(error) => require(
                allowed.iter().any(|&task| history.error(task) == Some(*error)),
                "it reports what it does not cover, or not the first failure",
            ),
        }
    }

    /// Nothing is left over.
    pub fn finish(&self, history: &History) -> Step {
        require(self.pending().next().is_none(), "a task is pending")?;
        let fed: usize = history.failures.iter().map(Vec::len).sum();
        require(fed == self.failures.len(), "`failures()` gave what was no failure")
    }
}

impl Cover {
    fn has(&self, history: &History, task: usize) -> bool {
        task < self.tasks && history.includes(self.reach, history.tasks[task].stream)
    }
}
