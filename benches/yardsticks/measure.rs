//! Measures time and memory.

use std::fmt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(2);

/// A measured value with its unit.
#[derive(Clone, Copy)]
pub enum Amount {
    Seconds(f64),
    Mebibytes(f64),
    Bytes(f64),
}

impl Amount {
    pub fn value(self) -> f64 {
        match self {
            Self::Seconds(value) | Self::Mebibytes(value) | Self::Bytes(value) => value,
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Seconds(seconds) if seconds >= 1.0 => write!(out, "{seconds:.2} s"),
            Self::Seconds(seconds) => write!(out, "{:.1} ms", seconds * 1000.0),
            Self::Mebibytes(mebibytes) => write!(out, "{mebibytes:.0} MiB"),
            Self::Bytes(bytes) => write!(out, "{bytes:.2} B"),
        }
    }
}

/// Returns the seconds that `work` takes, not counting the time to drop its result.
pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    let _result = work();
    started.elapsed().as_secs_f64()
}

/// Returns the shortest of the times that `percent` of them do not exceed.
pub fn percentile(percent: usize, seconds: impl IntoIterator<Item = f64>) -> Amount {
    let mut sorted: Vec<_> = seconds.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    let rank = (sorted.len() * percent).div_ceil(100);
    Amount::Seconds(sorted[rank - 1])
}

pub fn median(seconds: impl IntoIterator<Item = f64>) -> Amount {
    percentile(50, seconds)
}

/// Returns a running process's peak resident memory, or `None` once it has ended.
pub fn peak_memory(pid: u32) -> Option<Amount> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let field = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kibibytes: f64 = field.split_whitespace().next()?.parse().ok()?;
    Some(Amount::Mebibytes(kibibytes / 1024.0))
}

/// What it cost to run a command.
pub struct Usage {
    pub seconds: f64,
    pub peak_memory: Amount,
}

/// Runs a command, which must succeed, and returns what that cost.
pub fn measure_command(command: &mut Command) -> Usage {
    let started = Instant::now();
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();

    let mut peak = Amount::Mebibytes(0.0);
    while let Some(peak_so_far) = peak_memory(child.id()) {
        peak = peak_so_far;
        std::thread::sleep(MEMORY_POLL_INTERVAL);
    }

    assert!(child.wait().unwrap().success(), "{command:?} failed");
    Usage {
        seconds: started.elapsed().as_secs_f64(),
        peak_memory: peak,
    }
}
