// Runs the plan's tests with googletest.
#include <gtest/gtest.h>

#include "plan.h"

class Planned : public testing::Test {
 public:
  explicit Planned(const PlannedTest& test) : test_(test) {}

  void SetUp() override {
    start(test_);
    ASSERT_NE(test_.kind, "SETUP_ERROR");
  }

  void TestBody() override {
    if (test_.kind == "SKIP") GTEST_SKIP() << "float64 isn't supported";
    EXPECT_FALSE(has_failing_check(test_)) << "values differ";
  }

  void TearDown() override { EXPECT_NE(test_.kind, "TEARDOWN_ERROR"); }

 private:
  PlannedTest test_;
};

struct InBrokenSuite : Planned {
  using Planned::Planned;
  static void SetUpTestSuite() { FAIL() << "no device"; }
};

struct InLeakingSuite : Planned {
  using Planned::Planned;
  static void TearDownTestSuite() { FAIL() << "memory leaked"; }
};

struct InSkippedSuite : Planned {
  using Planned::Planned;
  static void SetUpTestSuite() { GTEST_SKIP() << "needs two devices"; }
};

template <typename Fixture>
void add(const PlannedTest& test) {
  const char* parameter = test.parameter.empty() ? nullptr : test.parameter.c_str();
  testing::RegisterTest(test.group.c_str(), test.name.c_str(), nullptr, parameter, __FILE__,
                        __LINE__, [test] { return new Fixture(test); });
}

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  for (const auto& test : read_plan()) {
    if (test.kind == "GROUP_SETUP_ERROR") {
      add<InBrokenSuite>(test);
    } else if (test.kind == "GROUP_TEARDOWN_ERROR") {
      add<InLeakingSuite>(test);
    } else if (test.kind == "GROUP_SKIP") {
      add<InSkippedSuite>(test);
    } else {
      add<Planned>(test);
    }
  }
  return RUN_ALL_TESTS();
}
