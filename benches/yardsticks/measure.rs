//! Clocks, memory, and the lines of the table.

use std::fmt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub enum Amount {
    Seconds(f64),
    Mebibytes(f64),
    Bytes(f64),
}

impl Amount {
    pub fn value(self) -> f64 {
        let (Self::Seconds(value) | Self::Mebibytes(value) | Self::Bytes(value)) = self;
        value
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Seconds(seconds) if seconds >= 1.0 => write!(f, "{seconds:.2} s"),
            Self::Seconds(seconds) => write!(f, "{:.1} ms", seconds * 1000.0),
            Self::Mebibytes(mebibytes) => write!(f, "{mebibytes:.0} MiB"),
            Self::Bytes(bytes) => write!(f, "{bytes:.2} B"),
        }
    }
}

/// A target, and the goal beyond it.
pub enum Bounds {
    Ratio(f64, f64),
    Absolute(Amount, Option<Amount>),
    None,
}

pub fn print_heading() {
    println!("| measure | onpar | yardstick | its figure | ratio | target | goal | meets |");
    println!("|---|--:|---|--:|--:|--:|--:|---|");
}

pub fn print(measure: &str, amount: Amount, yardstick: Option<(&str, Amount)>, bounds: Bounds) {
    let ratio = yardstick.map(|(_, figure)| amount.value() / figure.value());
    let meets = |value: f64, target: f64, goal: Option<f64>| match goal {
        Some(goal) if value <= goal => "goal",
        _ if value <= target => "target",
        _ => "**neither**",
    };
    let bounds = match bounds {
        Bounds::Ratio(target, goal) => format!(
            "{target}× | {goal}× | {}",
            meets(ratio.unwrap(), target, Some(goal))
        ),
        Bounds::Absolute(target, goal) => {
            let verdict = meets(amount.value(), target.value(), goal.map(Amount::value));
            format!(
                "{target} | {} | {verdict}",
                goal.map(|goal| goal.to_string()).unwrap_or_default()
            )
        }
        Bounds::None => "| |".into(),
    };
    let beside = yardstick
        .zip(ratio)
        .map(|((name, figure), ratio)| format!("{name} | {figure} | {ratio:.3}×"));
    println!(
        "| {measure} | {amount} | {} | {bounds} |",
        beside.unwrap_or("| |".into())
    );
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    let _outcome = work();
    started.elapsed().as_secs_f64()
}

pub fn percentile(percent: usize, seconds: impl IntoIterator<Item = f64>) -> Amount {
    let mut sorted: Vec<_> = seconds.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    Amount::Seconds(sorted[(sorted.len() * percent).div_ceil(100) - 1])
}

pub fn median(seconds: impl IntoIterator<Item = f64>) -> Amount {
    percentile(50, seconds)
}

/// A running process's peak resident memory; none once it has ended.
pub fn peak_memory(pid: u32) -> Option<Amount> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .split_whitespace()
        .next()?;
    Some(Amount::Mebibytes(kibibytes.parse::<f64>().ok()? / 1024.0))
}

/// Runs the command, and returns its time and its peak memory.
pub fn watch(command: &mut Command) -> (f64, Amount) {
    let started = Instant::now();
    let mut peak = Amount::Mebibytes(0.0);
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    while let Some(so_far) = peak_memory(child.id()) {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{command:?} failed");
    (started.elapsed().as_secs_f64(), peak)
}
