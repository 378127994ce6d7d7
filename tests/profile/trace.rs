//! Reads a trace as a viewer would.

use serde_json::Value;

pub struct Trace(pub Value);

fn nanos(micros: &Value) -> u64 {
    (micros.as_f64().unwrap() * 1000.0).round() as u64
}

pub fn start(event: &Value) -> u64 {
    nanos(&event["ts"])
}

pub fn end(slice: &Value) -> u64 {
    start(slice) + nanos(&slice["dur"])
}

pub fn track(event: &Value) -> (u64, u64) {
    (event["pid"].as_u64().unwrap(), event["tid"].as_u64().unwrap())
}

/// Whether a viewer can bind the end of an arrow to this slice.
pub fn holds(slice: &Value, point: &Value) -> bool {
    track(slice) == track(point) && (start(slice)..=end(slice)).contains(&start(point))
}

impl Trace {
    pub fn parse(json: &str) -> Self {
        Self(serde_json::from_str(json).expect("a trace is JSON"))
    }

    pub fn events(&self, phase: &str) -> Vec<&Value> {
        let events = self.0["traceEvents"].as_array().unwrap();
        events.iter().filter(|event| event["ph"] == phase).collect()
    }

    pub fn named(&self, phase: &str, name: &str) -> Vec<&Value> {
        self.events(phase).into_iter().filter(|event| event["name"] == name).collect()
    }

    pub fn tasks(&self) -> Vec<&Value> {
        self.events("X").into_iter().filter(|slice| slice["pid"] != 1).collect()
    }

    pub fn only(&self, phase: &str, name: &str) -> &Value {
        let found = self.named(phase, name);
        assert_eq!(found.len(), 1, "{name} in {}", self.0);
        found[0]
    }

    /// The tail and the head of each.
    pub fn arrows(&self, name: &str) -> Vec<(&Value, &Value)> {
        let (tails, heads) = (self.named("s", name), self.named("f", name));
        assert_eq!(tails.len(), heads.len());
        let head_of = |tail: &Value| *heads.iter().find(|head| head["id"] == tail["id"]).unwrap();
        tails.into_iter().map(|tail| (tail, head_of(tail))).collect()
    }

    pub fn track_name(&self, event: &Value) -> &str {
        let names = self.named("M", "thread_name");
        let own = names.into_iter().find(|name| track(name) == track(event));
        own.unwrap()["args"]["name"].as_str().unwrap()
    }
}
