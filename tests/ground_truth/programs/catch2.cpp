// Runs the plan's tests with Catch2, of version 2 or 3.
#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/interfaces/catch_interfaces_test_invoker.hpp>
#define NEW_INVOKER(test) Catch::Detail::make_unique<Planned>(test)
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#define NEW_INVOKER(test) new Planned(test)
#define SKIP(reason) throw std::logic_error("Catch2 2 cannot skip")
#endif

#include "plan.h"

class Planned : public Catch::ITestInvoker {
 public:
  explicit Planned(const PlannedTest& test) : test_(test) {}

  void invoke() const override {
    start(test_);
    if (test_.kind == "SKIP") SKIP("float64 isn't supported");
    if (test_.kind == "SUBTESTS_SKIP") {
      SECTION("otherpart") { SKIP("too large"); }
      return;
    }
    if (test_.kind == "SUBTEST_FAILS") {
      SECTION("otherpart") { REQUIRE(1 == 2); }
    }
    if (has_subtests(test_)) {
      SECTION("goodpart 1") { CHECK(1 == 1); }
      SECTION("goodpart 2") { CHECK(2 == 2); }
    }
    CHECK_FALSE(has_failing_check(test_));
  }

 private:
  PlannedTest test_;
};

const char* tags_of(const PlannedTest& test) {
  if (test.kind == "DISABLED") return "[.]";
  if (test.kind == "EXPECTED_FAILURE" || test.kind == "UNEXPECTED_PASS") return "[!shouldfail]";
  if (test.kind == "TOLERATED_PASS") return "[!mayfail]";
  return "";
}

int main(int argc, char** argv) {
  const auto plan = read_plan();
  for (const auto& test : plan) {
    Catch::AutoReg(NEW_INVOKER(test), CATCH_INTERNAL_LINEINFO, test.group,
                   Catch::NameAndTags(test.name, tags_of(test)));
  }
  return Catch::Session().run(argc, argv);
}
