//! googletest's console output, which is all that a crash leaves.

use super::googletest_output::GoogletestOutput;
use super::{Cases, Format, LogReader, Result, bazel};

struct GoogletestLog {
    cases: Cases,
    output: GoogletestOutput,
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(GoogletestLog {
        cases,
        output: GoogletestOutput::default(),
    })
}

impl LogReader for GoogletestLog {
    fn is_recognised(&self) -> bool {
        self.output.is_recognised
    }

    fn line(&mut self, line: &str) -> Result {
        let Some(target) = bazel::target_in(line) else {
            return self.output.line(line, &mut self.cases);
        };
        // The `test.log` of a Bazel target begins here.
        self.output.end(&mut self.cases)?;
        self.output.target = target;
        Ok(())
    }

    fn finish(mut self: Box<Self>, _unread: &[Format]) -> Result<Cases> {
        self.output.end(&mut self.cases)?;
        // Bazel runs its targets side by side, so their times do not add up.
        if self.output.target.is_empty() {
            self.cases.elapsed_millis = self.output.millis;
        }
        Ok(self.cases)
    }
}
