// Checks that fail when a program's use of a name would, and pass when something is only added.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <concepts>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>

namespace pins {

/// An argument that converts to `T` alone, so a parameter cannot narrow unseen.
template <typename T>
struct Exactly {
  template <std::same_as<T> Parameter>
  operator Parameter() const {  // NOLINT(google-explicit-constructor)
    return {};
  }
};

/// Compiles if the argument is a `T`, whether a value or a reference.
template <typename T, typename Result>
void gives(Result&& /*result*/) {
  static_assert(std::same_as<std::remove_cvref_t<Result>, T>);
}

template <typename Struct, typename Type>
struct Member {
  Type Struct::* pointer;
  bool has_its_default;
};

/// A member of exactly this type, and its default.
template <typename Type, typename Struct>
Member<Struct, Type> member(Type Struct::* pointer, const std::type_identity_t<Type>& initial) {
  const Struct fresh{};
  if constexpr (std::floating_point<Type>) {
    if (std::isnan(initial)) return {pointer, std::isnan(fresh.*pointer)};
  }
  return {pointer, fresh.*pointer == initial};
}

/// A container, optional or function that is empty by default.
template <typename Type, typename Struct>
Member<Struct, Type> empty(Type Struct::* pointer) {
  const Struct fresh{};
  if constexpr (requires { (fresh.*pointer).empty(); }) {
    return {pointer, (fresh.*pointer).empty()};
  } else {
    return {pointer, !(fresh.*pointer)};
  }
}

/// A member whose defaults are checked with its own type.
template <typename Type, typename Struct>
Member<Struct, Type> nested(Type Struct::* pointer) {
  return {pointer, true};
}

/// The struct begins with these members, in this order, as positional and designated initialisers
/// need. More may follow.
template <typename Struct, typename... Types>
void expect_members(Member<Struct, Types>... members) {
  static_assert(std::is_aggregate_v<Struct> && std::copyable<Struct>);
  // A new member that hides in padding fails here, and any other moves an offset.
  static_assert(requires { Struct{std::declval<Types>()...}; });
  const Struct object{};
  std::size_t end = 0;
  int position = 0;
  const auto expect = [&]<typename Type>(Member<Struct, Type> next) {
    SCOPED_TRACE(testing::Message() << "member number " << ++position);
    const auto offset =
        static_cast<std::size_t>(reinterpret_cast<const char*>(&(object.*next.pointer)) -
                                 reinterpret_cast<const char*>(&object));
    EXPECT_EQ(offset, (end + alignof(Type) - 1) / alignof(Type) * alignof(Type));
    EXPECT_TRUE(next.has_its_default);
    end = offset + sizeof(Type);
  };
  (expect(members), ...);
}

/// The enumerators have the values 0, 1, 2 and so on.
template <typename Enum, std::same_as<Enum>... Others>
void expect_numbered(Enum first, Others... others) {
  int expected = 0;
  for (const Enum value : {first, others...}) EXPECT_EQ(static_cast<int>(value), expected++);
}

}  // namespace pins
