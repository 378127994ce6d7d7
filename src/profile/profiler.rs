use std::fmt;
use std::sync::Arc;

use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::registry::LookupSpan;

use super::layer::ProfileLayer;
use super::recording::Deck;
use super::switch::{Switch, SwitchFilter};
use super::{Capture, Summary};
use crate::error::{Error, Noted, Result};

/// Starts and finishes recordings, one at a time, of every runtime that reports to its
/// [layer](Self::layer). Clones share it. The [module](super) has an example.
///
/// A recording holds the tasks that are submitted after its start and end before its finish, and
/// the spans that open in between. Dropping the last handle finishes it in the background.
#[derive(Clone, Default)]
pub struct Profiler(Arc<Controls>);

#[derive(Default)]
struct Controls {
    deck: Arc<Deck>,
    switch: Arc<Switch>,
}

impl Profiler {
    /// A profiler that is not recording.
    pub fn new() -> Self {
        Self::default()
    }

    /// The layer to add to a subscriber, once. It filters for itself, and hides nothing from
    /// other layers. Give those their own filters too, with `with_filter`: one for the whole
    /// subscriber must let `kernstream=debug` through, or there is nothing to record.
    pub fn layer<S>(&self) -> impl Layer<S> + Send + Sync + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let Controls { deck, switch } = &*self.0;
        ProfileLayer { deck: Arc::clone(deck), switch: Arc::clone(switch) }
            .with_filter(SwitchFilter(Arc::clone(switch)))
    }

    /// Opens the output, on the recording's own thread, and begins to record.
    ///
    /// # Errors
    /// `InvalidArgument` if it is recording already, if its layer is in no subscriber, or for a
    /// buffer of no records. `Unavailable` if the file cannot be created.
    ///
    /// # Cancel safety
    /// It records only once it has resolved, but may have created the file.
    pub async fn start(&self, capture: Capture) -> Result<()> {
        let Controls { deck, switch } = &*self.0;
        if !switch.is_installed() {
            Err(Error::invalid_argument("add the profiler's `layer()` to a subscriber first"))
        } else if capture.buffer == 0 {
            Err(Error::invalid_argument("the buffer must hold at least one record"))
        } else {
            deck.start(capture, switch).await
        }
        .noted()
    }

    /// Whether a recording has started and not finished.
    pub fn is_recording(&self) -> bool {
        self.0.deck.is_recording()
    }

    /// Stops recording from this call on. The future resolves when the trace is complete, and its
    /// writer flushed and dropped. It does not wait for pending tasks: synchronize first.
    ///
    /// # Errors
    /// `InvalidArgument` if it is not recording. `Unavailable` if any write failed, as on a full
    /// disk; the `io::Error` is its source.
    ///
    /// # Cancel safety
    /// The trace is still completed, but the summary and any error are lost.
    pub fn finish(&self) -> impl Future<Output = Result<Summary>> + Send + 'static + use<> {
        let stopped = self.0.deck.stop(&self.0.switch);
        async move {
            match stopped {
                Some(summary) => summary.await,
                None => Err(Error::invalid_argument("the profiler is not recording")),
            }
            .noted()
        }
    }
}

impl Drop for Controls {
    fn drop(&mut self) {
        drop(self.deck.stop(&self.switch));
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").field("recording", &self.is_recording()).finish()
    }
}
