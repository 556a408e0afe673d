AC_INIT([cpustall], [0.1.0])
AC_CONFIG_SRCDIR([src/base/util.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

dnl Everything that is missing is listed at once, with the package behind it.
missing=
AC_DEFUN([MISSING], [missing="$missing
  $1: install $2"])
dnl NEED_MODULE(VARIABLE, pkg-config name, Debian package, RPM package)
AC_DEFUN([NEED_MODULE],
  [PKG_CHECK_MODULES([$1], [$2], [], [MISSING([$2], [$3 (RPM: $4)])])])

AS_IF([test -z "$PKG_CONFIG"], [MISSING([pkg-config], [pkg-config (RPM: pkgconf)])])
NEED_MODULE([UNWIND], [libunwind-generic], [libunwind-dev], [libunwind-devel])
NEED_MODULE([YAJL], [yajl], [libyajl-dev], [yajl-devel])
NEED_MODULE([ELF], [libelf], [libelf-dev], [elfutils-libelf-devel])
NEED_MODULE([DW], [libdw], [libdw-dev], [elfutils-devel])
NEED_MODULE([ZSTD], [libzstd], [libzstd-dev], [libzstd-devel])
NEED_MODULE([ZLIB], [zlib], [zlib1g-dev], [zlib-devel])
NEED_MODULE([LZMA], [liblzma], [liblzma-dev], [xz-devel])
NEED_MODULE([SECCOMP], [libseccomp], [libseccomp-dev], [libseccomp-devel])
NEED_MODULE([CURL], [libcurl], [libcurl4-openssl-dev], [libcurl-devel])
AC_CHECK_HEADER([xxhash.h], [], [MISSING([xxhash.h], [libxxhash-dev (RPM: xxhash-devel)])])
AC_CHECK_LIB([pfm], [pfm_get_os_event_encoding], [:],
  [MISSING([libpfm4], [libpfm4-dev (RPM: libpfm-devel)])])
AC_CHECK_LIB([iberty], [cplus_demangle_v3_callback], [:],
  [MISSING([libiberty], [libiberty-dev (RPM: binutils-devel)])])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_WITH([collectd-src],
  [AS_HELP_STRING([--with-collectd-src=DIR],
    [take collectd's headers from a configured source tree, not from collectd-dev])],
  [COLLECTD_CPPFLAGS="-isystem $withval/src -isystem $withval/src/daemon"
   collectd_source="a collectd 5.12 source tree in $withval and run its ./configure"],
  [COLLECTD_CPPFLAGS="-isystem /usr/include/collectd/core/daemon -isystem /usr/include/collectd"
   collectd_source="collectd-dev, or pass --with-collectd-src=DIR"])
COLLECTD_CPPFLAGS="$COLLECTD_CPPFLAGS -DHAVE_CONFIG_H"
AC_SUBST([COLLECTD_CPPFLAGS])
saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $COLLECTD_CPPFLAGS"
AC_MSG_CHECKING([for collectd's plugin headers])
AC_COMPILE_IFELSE(
  [AC_LANG_PROGRAM([[#include <collectd.h>
#include <plugin.h>]], [[return plugin_dispatch_values(0);]])],
  [AC_MSG_RESULT([yes])],
  [AC_MSG_RESULT([no])
   header=`sed -n 's/.*error: \(.*\.h\): No such file.*/\1/p' config.log | tail -n 1`
   MISSING([${header:-plugin.h} of collectd], [$collectd_source])])
CPPFLAGS=$saved_CPPFLAGS

dnl The program that copies Python frames. Nothing of these tools is needed at run time.
AC_ARG_WITH([bpf],
  [AS_HELP_STRING([--with-bpf],
    [build the BPF program for Python frames @<:@if clang, bpftool and libbpf's headers are there@:>@])])
AC_ARG_VAR([BPF_CC], [clang, for the BPF program])
AC_ARG_VAR([BPFTOOL], [bpftool, which embeds the BPF program])
AC_CHECK_PROG([BPF_CC], [clang], [clang], [false])
AC_PATH_PROG([BPFTOOL], [bpftool], [false], [$PATH:/usr/sbin:/sbin])
AC_SUBST([BPF_CFLAGS],
  ["-target bpf -mcpu=v2 -O2 -g -ffreestanding -idirafter /usr/include/`$CC -print-multiarch 2>/dev/null`"])
AC_MSG_CHECKING([whether BPF programs can be built])
cat >conftest.c <<'EOF'
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#if !__has_include(<bpf/skel_internal.h>)
#error
#endif
SEC("perf_event") int trial(void *sample) { return 1; }
EOF
have_bpf=no
AS_IF([test "$with_bpf" != no &&
       $BPF_CC $BPF_CFLAGS -c conftest.c -o conftest.o >&AS_MESSAGE_LOG_FD 2>&1 &&
       $BPFTOOL gen skeleton -L conftest.o >/dev/null 2>&AS_MESSAGE_LOG_FD], [have_bpf=yes])
rm -f conftest.c conftest.o
AC_MSG_RESULT([$have_bpf])
bpf_tools="clang, bpftool and libbpf-dev (RPM: libbpf-devel)"
AS_CASE([$have_bpf,$with_bpf],
  [no,yes], [MISSING([BPF], [$bpf_tools])],
  [no,], [AC_MSG_WARN([running Python code will get no Python frames: install $bpf_tools])])
AM_CONDITIONAL([HAVE_BPF], [test "$have_bpf" = yes])

AS_IF([test -n "$missing"], [AC_MSG_ERROR([cpustall needs:$missing])])

AC_ARG_WITH([collectd-plugindir],
  [AS_HELP_STRING([--with-collectd-plugindir=DIR],
    [where to install cpustall.so @<:@the installed collectd's, or LIBDIR/collectd with a prefix@:>@])],
  [plugindir=$withval],
  [plugindir='${libdir}/collectd'
   AS_IF([test "$prefix" = NONE],
     [for dir in /usr/lib64/collectd /usr/lib/collectd; do
        test -d $dir && plugindir=$dir
      done])])
AC_SUBST([plugindir])

dnl Names are cut to fit on purpose. Only GCC has this warning.
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#ifdef __clang__
#error
#endif]])], [CHECK_CFLAGS=-Wno-format-truncation])
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [fail on any warning])])
AS_IF([test "$enable_werror" = yes], [CHECK_CFLAGS="$CHECK_CFLAGS -Werror"])
AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST, for testing])],
  [SANITIZERS=$enableval
   CHECK_CFLAGS="$CHECK_CFLAGS -fsanitize=$enableval -fno-sanitize-recover=all"])
AC_SUBST([SANITIZERS])
AC_SUBST([CHECK_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
