#include "test/support/suite.hpp"

#include <gossip/launcher.hpp>

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>
#include <string>

namespace gossip::test {
namespace {

bool any_case_skipped = false;
bool no_case_selected = false;

class SkipListener final : public doctest::IReporter {
 public:
  explicit SkipListener(const doctest::ContextOptions& /*options*/) {}

  void test_case_start(const doctest::TestCaseData& test) override { current_ = test.m_name; }
  void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
    if (stats.numAssertsCurrentTest == 0) report(current_, "it asserted nothing");
  }
  // doctest also calls this for the cases that a filter has deselected.
  void test_case_skipped(const doctest::TestCaseData& test) override {
    if (test.m_skip) report(test.m_name, "it is marked to be skipped");
  }
  void test_run_end(const doctest::TestRunStats& stats) override {
    no_case_selected = stats.numTestCasesPassingFilters == 0;
  }

  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*exception*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}

 private:
  static void report(const std::string& name, const char* reason) {
    any_case_skipped = true;
    // One write keeps the lines of different ranks apart.
    std::cout << std::flush << "skipped: " + name + ": " + reason + "\n" << std::flush;
  }

  const char* current_ = "";
};

}  // namespace

int run_suite(int argc, char** argv) {
  // MPICH unbuffers C's stdout, which mixes the ranks' lines. This gives std::cout its own buffer.
  if (find_launcher()) std::ios::sync_with_stdio(false);
  doctest::registerReporter<SkipListener>("skips", 0, /*isReporter=*/false);
  const int status = doctest::Context(argc, argv).run();
  if (no_case_selected) std::cout << "no test case was selected\n";
  return no_case_selected || (any_case_skipped && !find_launcher()) ? 1 : status;
}

}  // namespace gossip::test
