#include <chrono>

#include "api/profile.hpp"
#include "feeds.hpp"
#include "model_file.hpp"
#include "report.hpp"

namespace redpoll::cli {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

}  // namespace

Status bench(const Arguments& arguments) {
  constexpr size_t kMinRuns = 3;
  Clock::time_point start = Clock::now();
  const Session session = open_session(arguments.model, arguments.options);
  const double load = milliseconds_since(start);

  const std::vector<Data> feeds = complete_feeds(session, arguments);
  const auto time_run = [&] {
    const Clock::time_point begin = Clock::now();
    session.run(feeds);
    return milliseconds_since(begin);
  };
  const double first = time_run();
  std::vector<double> times;
  for (start = Clock::now(); times.size() < kMinRuns || milliseconds_since(start) < arguments.seconds * 1e3;)
    times.push_back(time_run());
  std::ranges::sort(times);
  const auto percentile = [&](size_t share) { return times[(times.size() - 1) * share / 100]; };

  Report report{
      {{"isa", name_of(session.isa())},
       {"device", arguments.options.device},
       {"threads", session.threads()},
       {"load_ms", load},
       {"first_run_ms", first},
       {"latency_ms", {{"min", times[0]}, {"p50", percentile(50)}, {"p90", percentile(90)}, {"p99", percentile(99)}}},
       {"runs", times.size()},
       {"peak_memory_bytes", peak_resident_bytes()}}};
  report_feeds(report, session, feeds);
  if (arguments.options.device != "cpu") report.lines += text("device       {}\n", printable(arguments.options.device));
  report.lines += text("processor    {}, {} thread{}\n", name_of(session.isa()), session.threads(),
                       session.threads() == 1 ? "" : "s") +
                  text("load         {:.1f} ms\nfirst run    {:.3f} ms\n", load, first) +
                  text("latency      min {:.3f}  p50 {:.3f}  p90 {:.3f}  p99 {:.3f} ms, over {} runs\n", times[0],
                       percentile(50), percentile(90), percentile(99), times.size()) +
                  text("peak memory  {:.1f} MiB\n", static_cast<double>(peak_resident_bytes()) / (1 << 20));
  report.print(arguments);
  return Status::kSuccess;
}

Status profile(const Arguments& arguments) {
  const Session session = open_session(arguments.model, arguments.options);
  const std::vector<Data> feeds = complete_feeds(session, arguments);
  session.run(feeds);
  // Whatever else the machine does only ever adds time, so each step's fastest is the truest.
  std::vector<StepProfile> best = redpoll::profile(session, feeds);
  for (const Clock::time_point start = Clock::now(); milliseconds_since(start) < arguments.seconds * 1e3;) {
    const std::vector<StepProfile> steps = redpoll::profile(session, feeds);
    for (size_t i = 0; i < steps.size() && steps.size() == best.size(); ++i) {
      if (steps[i].seconds < best[i].seconds) best[i] = steps[i];
    }
  }
  if (!arguments.trace.empty()) write_file(arguments.trace, {chrome_trace(redpoll::profile(session, feeds))});

  Report report{{{"steps", Json::array()}}};
  report_feeds(report, session, feeds);
  report.lines += profile_table(best);
  for (const StepProfile& step : best) {
    report.json["steps"].push_back({{"op", step.op},
                                    {"kernel", step.kernel},
                                    {"nodes", step.nodes},
                                    {"shapes", step.shapes},
                                    {"note", step.note},
                                    {"seconds", step.seconds},
                                    {"share_of_ceiling", step.share_of_ceiling},
                                    {"is_memory_bound", step.is_memory_bound},
                                    {"is_on_gpu", step.is_on_gpu},
                                    {"fallback", step.fallback}});
  }
  report.print(arguments);
  return Status::kSuccess;
}

}  // namespace redpoll::cli
