// What the C++ headers need of a compiler. Where it is lacking they declare nothing, so that the
// reason is not buried under other errors.
#pragma once

#ifdef __cplusplus
#include <cstddef>  // It defines libstdc++'s macros.
#endif

// The build defines RANKMETER_OLD_STRING_ABI and RANKMETER_DEBUG_CONTAINERS, for itself and for its
// users, if the library is compiled in those ways.
#if !defined(__cplusplus) || __cplusplus <= 201703L
#error \
    "rankmeter's C++ headers need C++20 (-std=c++20). From C or an older C++, include the C header <rankmeter/rankmeter.h>."
#elif defined(__GLIBCXX__) && !_GLIBCXX_USE_CXX11_ABI && !defined(RANKMETER_OLD_STRING_ABI)
#error \
    "This code has the old string ABI (_GLIBCXX_USE_CXX11_ABI=0), and rankmeter was built with the new one. Include the C header <rankmeter/rankmeter.h>, or build rankmeter with that flag and define RANKMETER_OLD_STRING_ABI."
#elif defined(__GLIBCXX__) && _GLIBCXX_USE_CXX11_ABI && defined(RANKMETER_OLD_STRING_ABI)
#error \
    "rankmeter was built with the old string ABI (_GLIBCXX_USE_CXX11_ABI=0), and this code has the new one. Compile it with that flag, or include the C header <rankmeter/rankmeter.h>."
#elif defined(__GLIBCXX__) && defined(_GLIBCXX_DEBUG) && !defined(RANKMETER_DEBUG_CONTAINERS)
#error \
    "_GLIBCXX_DEBUG changes the layout of containers, and rankmeter was built without it. Include the C header <rankmeter/rankmeter.h>, or build rankmeter with that flag and define RANKMETER_DEBUG_CONTAINERS."
#else
#define RANKMETER_DETAIL_LANGUAGE_FITS
#endif
