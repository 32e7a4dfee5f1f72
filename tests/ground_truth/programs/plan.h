// What the C++ programs share: the plan of tests to register, and the journal.
#pragma once

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

struct PlannedTest {
  std::string tag;
  std::string kind;
  std::string group;
  std::string name;
  std::string parameter;
};

inline std::string suite_file(const std::string& name) {
  return std::string(std::getenv("SUITE_FOLDER")) + "/" + name;
}

// The plan lies in the working folder, so that one suite can have several programs.
inline std::vector<PlannedTest> read_plan() {
  std::vector<PlannedTest> plan;
  std::ifstream file("plan.tsv");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    PlannedTest test;
    for (auto* field : {&test.tag, &test.kind, &test.group, &test.name, &test.parameter}) {
      std::getline(fields, *field, '\t');
    }
    plan.push_back(test);
  }
  return plan;
}

// Notes that the test started, prints its noise, and throws or crashes if that is its kind.
inline void start(const PlannedTest& test) {
  std::ofstream(suite_file("journal"), std::ios::app) << test.tag << "\n";
  std::ifstream noise(suite_file("noise/" + test.tag));
  std::cout << std::string(std::istreambuf_iterator<char>(noise), {}) << std::flush;

  if (test.kind == "EXCEPTION") throw std::runtime_error("no kernel for this device");
  if (test.kind == "CRASH") std::abort();
}

inline bool has_failing_check(const PlannedTest& test) {
  static std::set<std::string> tried;
  if (test.kind == "FLAKY") return tried.insert(test.tag).second;
  return test.kind == "FAIL" || test.kind == "EXPECTED_FAILURE" ||
         test.kind == "FAILS_AFTER_SUBTESTS";
}

inline bool has_subtests(const PlannedTest& test) {
  return test.kind.find("SUBTEST") != std::string::npos;
}
