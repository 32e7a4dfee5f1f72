//! Decides what each test of the tensor library does on each night, and writes it as JUnit XML.

use super::suite::{BASELINE, DemoPlatform, DemoTest};
use crate::service::demo::chance;

const FLAKY_MESSAGE: &str = "AssertionError: stream did not finish within {} ms";

/// What a test does in one run. In a message, `{}` stands for a number that depends on the test.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Pass,
    /// The test is missing from the report.
    Absent,
    Skip(&'static str),
    ExpectedFailure(&'static str),
    Fail(&'static str),
    PassOnRetry(&'static str),
}

/// One platform's nightly run.
#[derive(Clone, Copy)]
pub struct Night {
    pub platform: DemoPlatform,
    pub days_ago: u32,
}

impl Night {
    /// Returns the test's `<testcase>` element, or an empty text if the test is absent.
    pub fn test_case(self, test: &DemoTest) -> String {
        let verdict = self.verdict(test);
        let child = match verdict {
            Verdict::Absent => return String::new(),
            Verdict::Pass => String::new(),
            Verdict::Skip(template) => {
                format!(
                    r#"<skipped type="pytest.skip" message="{}"/>"#,
                    message(template, test)
                )
            }
            Verdict::ExpectedFailure(template) => {
                format!(
                    r#"<skipped type="pytest.xfail" message="{}"/>"#,
                    message(template, test)
                )
            }
            Verdict::Fail(template) => failure(&message(template, test), test),
            Verdict::PassOnRetry(template) => {
                format!(r#"<rerun message="{}"/>"#, message(template, test))
            }
        };
        let seconds = match verdict {
            Verdict::Skip(_) => 0.001,
            _ => self.seconds(test),
        };

        let class = test.suite.class;
        let name = &test.name;
        format!(
            "<testcase classname=\"{class}\" name=\"{name}\" time=\"{seconds:.3}\">\
             {child}</testcase>"
        )
    }

    fn verdict(self, test: &DemoTest) -> Verdict {
        let is_baseline = self.platform.name == BASELINE;
        if !is_baseline && self.lacks_module(test.suite.module) {
            return Verdict::Absent;
        }
        if test.roll > 0.93 {
            return Verdict::Skip("This dtype is outside the operator's supported set");
        }
        if is_baseline && test.roll > 0.925 {
            return Verdict::Skip("Needs a newer driver");
        }
        if is_baseline {
            return Verdict::Pass;
        }

        if let Some(message) = self.regression(test) {
            return Verdict::Fail(message);
        }
        if let Some(problem) = &test.problem
            && problem.threshold < self.platform.problem_share
            && problem
                .fixed_days_ago
                .is_none_or(|fixed| self.days_ago > fixed)
        {
            return problem.verdict;
        }
        self.flaky_verdict(test)
    }

    /// Returns true if a ROCm platform never runs the module.
    fn lacks_module(self, module: &str) -> bool {
        match module {
            "compiler.test_cpu_repro" => true,
            "test_graphs" => self.platform.name == "rocm/navi31",
            _ => false,
        }
    }

    /// Returns the message of a scripted failure, if one hits the test on this night.
    fn regression(self, test: &DemoTest) -> Option<&'static str> {
        let name = &test.name;
        let platform = self.platform.name;
        let days_ago = self.days_ago;
        if name.starts_with("test_paged_backward") && platform == "rocm/mi350" && days_ago == 0 {
            Some("RuntimeError: illegal memory access in paged_attention_bwd")
        } else if name.starts_with("test_sort_large") && platform == "rocm/mi300" && days_ago < 12 {
            Some("Failed: Timeout >900.0s")
        } else if name.starts_with("test_depthwise_b") && (17..24).contains(&days_ago) {
            Some("RuntimeError: no solver found for this convolution")
        } else if name.starts_with("test_csr_mm_out_cuda_float6") && days_ago < 4 {
            Some("[XPASS(strict)] hipSPARSE may have a bug here")
        } else {
            None
        }
    }

    /// Lets a few tests fail, or pass on a retry, on some nights. All others pass.
    fn flaky_verdict(self, test: &DemoTest) -> Verdict {
        if test.roll >= 0.005 {
            return Verdict::Pass;
        }
        let platform = self.platform.name;
        let tonight = chance(format_args!("{} {platform} {}", test.name, self.days_ago));
        if test.roll < 0.002 && tonight < 0.2 {
            Verdict::Fail(FLAKY_MESSAGE)
        } else if tonight < 0.25 {
            Verdict::PassOnRetry(FLAKY_MESSAGE)
        } else {
            Verdict::Pass
        }
    }

    fn seconds(self, test: &DemoTest) -> f64 {
        let has_slowed_down = test.suite.module == "test_fft"
            && self.platform.name == "rocm/mi350"
            && self.days_ago < 6;
        let slowdown = if has_slowed_down { 2.4 } else { 1.0 };

        // The fraction of a large product is random enough, and is cheaper than a hash.
        let time_factor = self.platform.time_factor;
        let random = (test.roll * 977.0 * f64::from(self.days_ago + 1) * time_factor).fract();
        let noise = 0.95 + 0.1 * random;
        test.seconds * time_factor * slowdown * noise
    }
}

/// Fills a message's template for the test, and escapes it for XML.
fn message(template: &str, test: &DemoTest) -> String {
    let number = 11 + (test.roll * 800.0) as u32;
    let text = template.replace("{}", &number.to_string());
    quick_xml::escape::escape(text).into_owned()
}

/// Returns a `<failure>` element with a Python traceback.
fn failure(message: &str, test: &DemoTest) -> String {
    let file = test.suite.module.replace('.', "/");
    let name = &test.name;
    let traceback = format!(
        "Traceback (most recent call last):\n  \
         File \"{file}.py\", line 214, in {name}\n    \
         self.assertEqual(actual, expected)\n\
         {message}"
    );
    format!(r#"<failure message="{message}">{traceback}</failure>"#)
}
