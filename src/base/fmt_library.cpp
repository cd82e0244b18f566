// What libfmt would hold, in the namespace that cmake/PrivateCopies.cmake gives our copy. Taking
// fmt as headers alone would compile all of this in every file, and double the time of a build.
#include <fmt/format-inl.h>

#include <locale>

// The templates that fmt's headers declare, and leave to its library.
#ifndef FMT_HEADER_ONLY
FMT_BEGIN_NAMESPACE
using namespace detail;  // NOLINT(google-build-using-namespace): `locale_ref` left it in fmt 12.

template std::locale locale_ref::get() const;
template char detail::decimal_point_impl(locale_ref);
template thousands_sep_result<char> detail::thousands_sep_impl(locale_ref);
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;
#if FMT_VERSION < 100000
template void detail::vformat_to(buffer<char>&, string_view, format_args, locale_ref);
#elif FMT_VERSION < 110100
template void detail::vformat_to(buffer<char>&, string_view, vformat_args<>::type, locale_ref);
#endif
FMT_END_NAMESPACE
#endif
