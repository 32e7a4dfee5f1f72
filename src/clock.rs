//! The only source of the date and time. Timeouts and waits use `Instant` instead.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use time::OffsetDateTime;

#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Path>>);

impl Clock {
    /// The system's clock, unless a test names a file in `ONPAR_TEST_CLOCK`. The time is then that file's
    /// modification time, which the test can move while onpar runs.
    pub fn from_environment() -> Self {
        Self(std::env::var_os("ONPAR_TEST_CLOCK").map(|file| Path::new(&file).into()))
    }

    pub fn now(&self) -> OffsetDateTime {
        let of_file = self
            .0
            .as_ref()
            .and_then(|file| file.metadata().ok()?.modified().ok());
        of_file.unwrap_or_else(SystemTime::now).into()
    }
}
