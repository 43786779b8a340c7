// SPDX-License-Identifier: MIT
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace npu {

// Access to memory that the driver may change at any moment. Each call reads or writes once.

static_assert(std::endian::native == std::endian::little, "the contract is little-endian");

template <class Field>
Field load_shared(const Field& field) {
  return __atomic_load_n(&field, __ATOMIC_SEQ_CST);
}

template <class Field>
void store_shared(Field& field, std::type_identity_t<Field> value) {
  __atomic_store_n(&field, value, __ATOMIC_RELEASE);
}

// No later load_shared() is done before the driver can see this store.
template <class Field>
void store_shared_before_loads(Field& field, std::type_identity_t<Field> value) {
  __atomic_store_n(&field, value, __ATOMIC_SEQ_CST);
}

// A private copy of a structure, which the compiler cannot replace with reads of the original.
template <class Structure>
Structure copy_shared(const Structure& shared) {
  Structure copy;
  std::memcpy(&copy, &shared, sizeof copy);
  asm volatile("" : "+m"(copy));
  return copy;
}

}  // namespace npu
