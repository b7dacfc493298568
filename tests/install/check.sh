#!/usr/bin/env bash
# check.sh BUILD EXAMPLES: installs, moves the prefix, and uses it as a stranger would.
set -euxo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
prefix=$work/moved

cmake --install "$1" --prefix "$work/installed"
mv installed moved
ldd "$prefix/bin/weft" | grep "libweft.* => $prefix/"
"$prefix/bin/weft" completion bash | cmp - "$prefix/share/bash-completion/completions/weft"
"$prefix/bin/weft" completion fish | cmp - "$prefix/share/fish/vendor_completions.d/weft.fish"
"$prefix/bin/weft" completion zsh | cmp - "$prefix/share/zsh/site-functions/_weft"

exported=$(nm -D --defined-only --format=just-symbols "$prefix/lib/libweft.so" |
  grep -vE '^WEFT_|@WEFT_PRIVATE$' | cut -d@ -f1 | sort)
declared=$(grep -ohP '^WEFT_API [^(]*\K\bweft_\w+(?=\()' "$prefix"/include/weft/{weft,device,fused,moe}.h | sort)
diff <(echo "$exported") <(echo "$declared")
# These are loaded when they are needed, or belong to the command alone.
[[ $(readelf -d "$prefix/lib/libweft.so" | grep -cE 'NEEDED.*lib(cuda|nvidia|nccl|pmix|mpi|uc[pst]|grpc|protobuf|ssl|crypto)') == 0 ]]

cmake -S "$2" -B examples -DCMAKE_PREFIX_PATH="$prefix"
cmake --build examples
[[ $("$prefix/bin/weft" run -n 3 -- examples/fit_a_line) == "y = 3.00x + 1.00" ]]

read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs weft)
"$CC" -std=c99 -pedantic -Wall -Werror "$2/sum_of_ranks.c" "${flags[@]}" -Wl,-rpath,"$prefix/lib" -o sum_of_ranks
[[ $("$prefix/bin/weft" run -n 4 -- ./sum_of_ranks) == "the ranks add up to 6" ]]
