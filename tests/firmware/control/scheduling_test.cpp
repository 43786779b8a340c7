// SPDX-License-Identifier: MIT
#include <atomic>
#include <deque>
#include <thread>

#include "firmware/control/description.h"
#include "firmware/control/fair_queue.h"
#include "firmware/control/scheduler.h"
#include "tests/support/errors.h"

namespace npu::test {
namespace {

constexpr int64_t kTileNs = 100'000;
constexpr int64_t kForever = INT64_MAX;

// Streams of jobs on a FairQueue, in made-up time.
class Simulation {
 public:
  struct Stream : FairQueue::Entry {
    FairQueue::Claim claim;
    int64_t job_ns = 0;
    int64_t left_ns = 0;
    int64_t had_ns = 0;
  };

  Stream& add(const FairQueue::Claim& claim, int64_t job_ns = kForever) {
    Stream& stream = streams_.emplace_back(Stream{{}, claim, job_ns, job_ns});
    queue_.add(stream, claim);
    return stream;
  }
  void remove(Stream& stream) { queue_.remove(stream); }

  Stream* run_tile() {
    auto& stream = static_cast<Stream&>(*queue_.choose());
    const int64_t tile = std::min(stream.left_ns, kTileNs);
    queue_.charge(tile);
    stream.had_ns += tile;
    total_ns_ += tile;
    stream.left_ns -= tile;
    if (stream.left_ns == 0) {
      queue_.remove(stream);
      queue_.add(stream, stream.claim);
      stream.left_ns = stream.job_ns;
    }
    return &stream;
  }
  void run_tiles(int count) {
    for (int tile = 0; tile < count; ++tile) run_tile();
  }
  double share(const Stream& stream) const {
    return static_cast<double>(stream.had_ns) / static_cast<double>(total_ns_);
  }

 private:
  FairQueue queue_;
  std::deque<Stream> streams_;
  int64_t total_ns_ = 0;
};

TEST(FairQueue, EveryBusyPriorityGetsItsShare) {
  Simulation device;
  const auto& low = device.add({Priority::Low, 1});
  const auto& normal = device.add({Priority::Normal, 2});
  const auto& high = device.add({Priority::High, 3}, 30'000);
  device.run_tiles(50'000);
  EXPECT_NEAR(device.share(low) * 256, 1, 0.05);
  EXPECT_NEAR(device.share(normal) * 256, 15, 0.2);
  EXPECT_NEAR(device.share(high) * 256, 240, 0.2);
}

TEST(FairQueue, ClientsShareEquallyWhateverTheirJobsAndQueues) {
  Simulation device;
  const auto& tiny = device.add({Priority::Normal, 1}, 7'000);
  const auto& medium = device.add({Priority::Normal, 2}, 450'000);
  const auto& first_queue = device.add({Priority::Normal, 3});
  const auto& second_queue = device.add({Priority::Normal, 3});
  device.run_tiles(50'000);
  EXPECT_NEAR(device.share(medium), 1.0 / 3, 0.04);
  EXPECT_NEAR(device.share(tiny), 1.0 / 3, 0.04);
  EXPECT_NEAR(device.share(first_queue), 1.0 / 6, 0.02);
  EXPECT_NEAR(device.share(second_queue), 1.0 / 6, 0.02);
}

TEST(FairQueue, AHighPriorityJobGetsTheNextTileOfAFlood) {
  Simulation device;
  for (uint64_t client = 0; client < 8; ++client) device.add({Priority::Low, client});
  for (int gap = 1; gap < 20; ++gap) {
    device.run_tiles(gap);
    auto& urgent = device.add({Priority::High, 9});
    EXPECT_EQ(device.run_tile(), &urgent);
    device.remove(urgent);
  }
}

TEST(FairQueue, EqualJobsSwitchOnceASlice) {
  Simulation device;
  const auto& first = device.add({Priority::Normal, 1});
  const auto& second = device.add({Priority::Normal, 2});
  for (int tile = 0; tile < 40; ++tile) {
    EXPECT_EQ(device.run_tile(), tile * kTileNs / FairQueue::kSliceNs % 2 == 0 ? &first : &second);
  }
}

TEST(FairQueue, IdleTimeIsNotSavedUp) {
  Simulation device;
  device.add({Priority::Normal, 1});
  device.run_tiles(10'000);
  const auto& late_equal = device.add({Priority::Normal, 2});
  const auto& late_low = device.add({Priority::Low, 3});
  device.run_tiles(160);
  EXPECT_NEAR(late_equal.had_ns, 75 * kTileNs, 6 * kTileNs);
  EXPECT_NEAR(late_low.had_ns, 10 * kTileNs, 2 * kTileNs);
}

TEST(FairQueue, NewcomersDoNotStarveAnOlderJob) {
  Simulation device;
  const auto& old = device.add({Priority::Normal, 0});
  uint64_t client = 0;
  for (int waiting = 0; waiting < 3; ++waiting) device.add({Priority::Normal, ++client});
  for (int tile = 0; tile < 4'000; ++tile) {
    auto* stream = device.run_tile();
    if (stream == &old) continue;
    device.remove(*stream);
    device.add({Priority::Normal, ++client});
  }
  EXPECT_NEAR(device.share(old), 0.25, 0.03);
}

TEST(FairQueue, AJobUsesTheTurnsOfOneThatWaitsForItsProgram) {
  Simulation device;
  const int program = 0;
  auto& holder = device.add({Priority::Low, 1, &program});
  device.run_tile();
  device.add({Priority::Normal, 2});
  const auto& waiter = device.add({Priority::High, 1, &program});
  device.run_tiles(1'000);
  EXPECT_EQ(waiter.had_ns, 0);
  EXPECT_GT(device.share(holder), 0.9);
  device.remove(holder);
  device.run_tiles(20);
  EXPECT_GT(waiter.had_ns, 0);
}

// A job on another thread that yields until it is cancelled.
class Occupant {
 public:
  Occupant(Scheduler& scheduler, const FairQueue::Claim& claim) : task_(scheduler) {
    thread_ = std::thread([this, claim] {
      EXPECT_TRUE(
          fails_with([&] { task_.run(claim, kForever, [&] { work(); }); }, Code::Cancelled));
    });
    started_.wait(false);
  }
  ~Occupant() {
    task_.cancel();
    thread_.join();
  }

 private:
  [[noreturn]] void work() {
    started_ = true;
    started_.notify_one();
    while (true) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(kTileNs));
      task_.yield();
    }
  }

  Scheduler::Task task_;
  std::atomic<bool> started_ = false;
  std::thread thread_;
};

TEST(Scheduler, PreemptsAJobBetweenItsTiles) {
  Scheduler scheduler;
  const Occupant occupant(scheduler, {Priority::High, 1});
  Scheduler::Task task(scheduler);
  std::thread::id runner;
  task.run({Priority::Low, 2}, kForever, [&] { runner = std::this_thread::get_id(); });
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST(Scheduler, CancelsAJobThatIsStillWaiting) {
  Scheduler scheduler;
  const int session = 0;
  const Occupant occupant(scheduler, {Priority::Low, 1, &session});
  Scheduler::Task task(scheduler);
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    task.cancel();
  });
  EXPECT_TRUE(
      fails_with([&] { task.run({Priority::High, 1, &session}, kForever, [] { ADD_FAILURE(); }); },
                 Code::Cancelled));
}

TEST(Scheduler, ACancelledTaskRefusesJobsUntilRearmed) {
  Scheduler scheduler;
  Scheduler::Task task(scheduler);
  int runs = 0;
  const auto run = [&] { task.run({}, kForever, [&] { ++runs; }); };
  task.cancel();
  EXPECT_TRUE(fails_with(run, Code::Cancelled));
  task.rearm();
  run();
  EXPECT_EQ(runs, 1);
}

TEST(Scheduler, ATimeoutStopsTheJobAndFreesTheDevice) {
  Scheduler scheduler;
  Scheduler::Task task(scheduler);
  const auto endless = [&] {
    while (true) task.yield();
  };
  EXPECT_TRUE(fails_with([&] { task.run({}, 2'000'000, endless); }, Code::Timeout, {"2000 us"}));
  bool ran = false;
  Scheduler::Task(scheduler).run({}, kForever, [&] { ran = true; });
  EXPECT_TRUE(ran);
}

TEST(Scheduler, WaitingDoesNotCountTowardsATimeout) {
  constexpr auto kTimeout = std::chrono::milliseconds(200);
  Scheduler scheduler;
  Scheduler::Task patient(scheduler);
  std::atomic<bool> other_ran = false;
  std::jthread other;
  const auto hog = [&] {
    Scheduler::Task(scheduler).run({Priority::High, 2}, kForever, [&] {
      std::this_thread::sleep_for(2 * kTimeout);
      other_ran = true;
    });
  };
  const auto work = [&] {
    other = std::jthread(hog);
    while (!other_ran) {
      std::this_thread::sleep_for(std::chrono::nanoseconds(kTileNs));
      patient.yield();
    }
    patient.yield();
  };
  EXPECT_NO_THROW(patient.run({}, std::chrono::nanoseconds(kTimeout).count(), work));
}

TEST(Scheduler, OneJobHasTheDeviceAtATime) {
  constexpr int kThreads = 4;
  constexpr int kJobs = 2'000;
  Scheduler scheduler;
  int tiles = 0;
  const auto tile = [&](int job) {
    const int before = tiles;
    if (job % 200 == 0) std::this_thread::sleep_for(std::chrono::nanoseconds(kTileNs));
    tiles = before + 1;
  };
  const auto submit = [&](uint64_t client) {
    Scheduler::Task task(scheduler);
    for (int job = 0; job < kJobs; ++job) {
      task.run({static_cast<Priority>(job % 3), client}, kForever, [&] {
        tile(job);
        task.yield();
        tile(job);
      });
    }
  };
  std::vector<std::jthread> threads(kThreads);
  for (int client = 0; client < kThreads; ++client) threads[client] = std::jthread(submit, client);
  threads.clear();
  EXPECT_EQ(tiles, 2 * kThreads * kJobs);
}

TEST(Description, MeasuresEachInstructionSetOnce) {
  for (const Isa isa : available_isas()) {
    const PeakRates rates = peak_rates(isa);
    EXPECT_GT(rates.int8_macs_per_second, 0);
    EXPECT_GT(rates.float_macs_per_second, 0);
    EXPECT_EQ(peak_rates(isa).int8_macs_per_second, rates.int8_macs_per_second);
  }
}

}  // namespace
}  // namespace npu::test
