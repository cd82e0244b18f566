#pragma once

#include <array>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "arguments.hpp"
#include "bindings.hpp"

namespace rankmeter::python {

/// A read-only class with a `repr` and a pickle, both made of the members that were added to it.
///
/// A pickle holds the members by name, so it still loads after the class has gained more.
template <typename T>
class Record : public nb::class_<T> {
 public:
  Record(nb::module_& module, const char* name, const char* doc)
      : nb::class_<T>(module, name, doc, nb::is_final()) {
    this->def("__repr__", [fields = fields_](nb::handle self) { return represent(self, *fields); });
    this->def("__getstate__", [fields = fields_](nb::handle self) {
      nb::dict state;
      for (const Field& field : *fields) state[field.name] = field.of(self);
      return state;
    });
    this->def("__setstate__", [fields = fields_](T* self, const nb::dict& state) {
      T restored;
      for (const Field& field : *fields) {
        if (state.contains(field.name)) field.restore(restored, state[field.name]);
      }
      new (self) T(std::move(restored));
    });
  }

  template <typename Member>
  Record& field(const char* name, Member T::* member, const char* doc) {
    return add(name, member, doc, Shown::yes);
  }

  /// A member that is too long for `repr`.
  template <typename Member>
  Record& long_field(const char* name, Member T::* member, const char* doc) {
    return add(name, member, doc, Shown::no);
  }

  /// A member that is read by a call, as those of its name are in other classes.
  template <typename Member>
  Record& called_field(const char* name, Member T::* member, const char* doc) {
    this->def(name, [member](const T& self) { return self.*member; }, doc);
    keep(name, Shown::yes,
         [member](T& self, nb::handle value) { self.*member = nb::cast<Member>(value); });
    fields_->back().called = true;
    return *this;
  }

  /// An enumeration, as one of its words.
  template <typename Enum, std::size_t count>
  Record& field(const char* name, Enum T::* member, const std::array<const char*, count>& words,
                const char* doc) {
    this->def_prop_ro(
        name,
        [member, &words](const T& self) {
          return words.at(static_cast<std::size_t>(self.*member));
        },
        doc);
    return keep(name, Shown::yes, [name, member, &words](T& self, nb::handle word) {
      self.*member = static_cast<Enum>(to_choice(word, name, words));
    });
  }

  /// A buffer, as `bytes`.
  Record& bytes_field(const char* name, std::vector<std::uint8_t> T::* member, const char* doc) {
    this->def_prop_ro(
        name,
        [member](const T& self) { return nb::bytes((self.*member).data(), (self.*member).size()); },
        doc);
    return keep(name, Shown::no, [member](T& self, nb::handle value) {
      const auto bytes = nb::cast<nb::bytes>(value);
      const auto* first = static_cast<const std::uint8_t*>(bytes.data());
      (self.*member).assign(first, first + bytes.size());
    });
  }

 private:
  using Restore = std::function<void(T&, nb::handle)>;
  /// Whether `repr` shows a member. It never shows one that is None.
  enum class Shown : bool { no, yes };

  struct Field {
    const char* name;
    Shown shown;
    Restore restore;
    bool called = false;

    [[nodiscard]] nb::object of(nb::handle self) const {
      const nb::object attribute = self.attr(name);
      return called ? attribute() : attribute;
    }
  };

  template <typename Member>
  Record& add(const char* name, Member T::* member, const char* doc, Shown shown) {
    this->def_ro(name, member, doc);
    return keep(name, shown,
                [member](T& self, nb::handle value) { self.*member = nb::cast<Member>(value); });
  }

  Record& keep(const char* name, Shown shown, Restore restore) {
    fields_->push_back({name, shown, std::move(restore)});
    return *this;
  }

  static nb::str represent(nb::handle self, const std::vector<Field>& fields) {
    nb::list parts;
    for (const Field& field : fields) {
      if (field.shown == Shown::no) continue;
      const nb::object value = field.of(self);
      if (!value.is_none()) parts.append(nb::str("{}={!r}").format(field.name, value));
    }
    return nb::str("{}({})").format(self.type().attr("__name__"),
                                    nb::str(", ").attr("join")(parts));
  }

  std::shared_ptr<std::vector<Field>> fields_ = std::make_shared<std::vector<Field>>();
};

}  // namespace rankmeter::python
