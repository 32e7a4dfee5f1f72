//! The only source of the date and time. Timeouts and waits use `Instant` instead.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use time::OffsetDateTime;

/// Tells the time. The default is the system's clock.
#[derive(Clone, Default)]
pub struct Clock {
    /// A file whose modification time stands in for the time, so that a test can move the clock
    /// while onpar runs.
    test_file: Option<Arc<Path>>,
}

impl Clock {
    /// Returns the system's clock, unless a test names a file in `ONPAR_TEST_CLOCK`.
    pub fn from_environment() -> Self {
        let path = std::env::var_os("ONPAR_TEST_CLOCK");
        Self {
            test_file: path.map(|path| Path::new(&path).into()),
        }
    }

    pub fn now(&self) -> OffsetDateTime {
        self.test_time().unwrap_or_else(SystemTime::now).into()
    }

    fn test_time(&self) -> Option<SystemTime> {
        let metadata = self.test_file.as_ref()?.metadata().ok()?;
        metadata.modified().ok()
    }
}
