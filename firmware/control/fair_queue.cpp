// SPDX-License-Identifier: MIT
#include "firmware/control/fair_queue.h"

#include <npu_device.h>

#include <algorithm>

namespace npu {
namespace {

constexpr std::array<int64_t, NPU_PRIORITY_COUNT> kWeights{1, 15, 240};
static_assert(kWeights[0] + kWeights[1] + kWeights[2] == NPU_SHARE_DIVISOR);

}  // namespace

void FairQueue::add(Entry& entry, const Claim& claim) {
  const bool same_stream =
      entry.claim_.priority == claim.priority && entry.claim_.client == claim.client;
  entry.claim_ = claim;
  entry.started_ = false;
  const Level& level = level_of(entry);
  // A stream keeps what it is owed for waiting, up to a slice, or short jobs would lose out.
  entry.usage_ = same_stream ? std::max(entry.usage_, level.clock - kSliceNs) : level.clock;
  for (const Entry* other = level.first; other != nullptr; other = other->next_) {
    if (other->claim_.client == claim.client) entry.usage_ = other->usage_;
  }
  append(entry);
}

void FairQueue::remove(Entry& entry) {
  unlink(entry);
  if (turn_ == &entry) turn_ = nullptr;
}

void FairQueue::charge(int64_t nanoseconds) {
  if (turn_ == nullptr) return;
  turn_ns_ += nanoseconds;
  Level& level = level_of(*turn_);
  level.lead += nanoseconds * (kWeights.back() / kWeights[&level - levels_.data()]);

  int64_t entries = 0;
  int64_t least_usage = INT64_MAX;
  for (Entry* entry = level.first; entry != nullptr; entry = entry->next_) {
    if (entry->claim_.client == turn_->claim_.client) entry->usage_ += nanoseconds;
    least_usage = std::min(least_usage, entry->usage_);
    ++entries;
  }
  // The clock moves even while newcomers take every turn, so they cannot starve an older job.
  level.clock = std::max(least_usage, level.clock + nanoseconds / std::max<int64_t>(entries, 1));
}

FairQueue::Entry* FairQueue::choose() {
  if (turn_ != nullptr && turn_ns_ >= kSliceNs) {
    unlink(*turn_);
    append(*turn_);
    turn_ = nullptr;
  }
  Entry* candidate = neediest();
  if (candidate == nullptr) return nullptr;
  if (turn_ == nullptr || candidate->claim_.priority > turn_->claim_.priority) {
    turn_ = candidate;
    turn_ns_ = 0;
  }
  return runner_for(*turn_);
}

void FairQueue::append(Entry& entry) {
  Entry** link = &level_of(entry).first;
  while (*link != nullptr) link = &(*link)->next_;
  *link = &entry;
  entry.next_ = nullptr;
}

void FairQueue::unlink(Entry& entry) {
  Entry** link = &level_of(entry).first;
  while (*link != &entry) link = &(*link)->next_;
  *link = entry.next_;
}

// Ties go to the higher priority, and then to the job that has waited longest.
FairQueue::Entry* FairQueue::neediest() {
  const Level* chosen = nullptr;
  for (const Level& level : levels_) {
    if (level.first != nullptr && (chosen == nullptr || level.lead <= chosen->lead)) {
      chosen = &level;
    }
  }
  if (chosen == nullptr) return nullptr;
  const int64_t least_lead = chosen->lead;
  for (Level& level : levels_) level.lead = std::max<int64_t>(level.lead - least_lead, 0);

  Entry* best = chosen->first;
  for (Entry* entry = best->next_; entry != nullptr; entry = entry->next_) {
    if (entry->usage_ < best->usage_) best = entry;
  }
  return best;
}

FairQueue::Entry* FairQueue::runner_for(Entry& entry) {
  if (!entry.started_ && entry.claim_.exclusive != nullptr) {
    for (const Level& level : levels_) {
      for (Entry* other = level.first; other != nullptr; other = other->next_) {
        if (other->started_ && other->claim_.exclusive == entry.claim_.exclusive) return other;
      }
    }
  }
  entry.started_ = true;
  return &entry;
}

}  // namespace npu
