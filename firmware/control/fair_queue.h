// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>

namespace npu {

// The values are the device contract's.
enum class Priority : uint8_t { Low, Normal, High };

// The scheduling policy: which job has the device next. It has no clock, lock or thread, and never
// allocates.
//
// Busy priorities share the device 1 : 15 : 240. The clients of a priority get equal shares of its
// time, and a client's jobs take turns. At most a slice of unused time is saved up.
class FairQueue {
 public:
  static constexpr int64_t kSliceNs = 500'000;

  // What a job is scheduled by.
  struct Claim {
    Priority priority = Priority::Normal;
    uint64_t client = 0;
    // Jobs with the same key, unless it is null, exclude each other from start to end. One that has
    // started uses the turns of those that wait for it.
    const void* exclusive = nullptr;
  };

  // A job's place in the queue. Keeping one for a stream of jobs carries their usage over.
  class Entry {
    friend class FairQueue;

    Claim claim_;
    Entry* next_ = nullptr;
    int64_t usage_ = 0;  // its client's, on its level's clock
    bool started_ = false;
  };

  void add(Entry& entry, const Claim& claim);
  void remove(Entry& entry);

  // Charges execution time to the turn that choose() last gave.
  void charge(int64_t nanoseconds);
  // The job that should have the device now, or null if there is none.
  Entry* choose();

 private:
  struct Level {
    Entry* first = nullptr;
    int64_t lead = 0;   // weighted time that it has had beyond the neediest busy level
    int64_t clock = 0;  // what a client that is always busy is due
  };

  Level& level_of(const Entry& entry) { return levels_[static_cast<int>(entry.claim_.priority)]; }
  void append(Entry& entry);
  void unlink(Entry& entry);
  Entry* neediest();
  Entry* runner_for(Entry& entry);

  std::array<Level, 3> levels_;
  Entry* turn_ = nullptr;
  int64_t turn_ns_ = 0;
};

}  // namespace npu
