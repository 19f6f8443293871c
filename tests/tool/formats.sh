# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Tensor files, written byte by byte. Sourced by tests/tool/run.

# packed TEMPLATE VALUE...: as Perl's pack has them.
packed() {
	perl -e 'print pack shift, @ARGV' -- "$@"
}

# safetensors FILE HEADER: with the data from standard input, and no padding.
safetensors() {
	{ packed 'Q</a' "$2" && cat; } >"$1"
}

# entry NAME DTYPE SHAPE BEGIN END: of a safetensors header.
entry() {
	printf '"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s,%s]}' "$@"
}

# npy FILE DESCR FORTRAN_ORDER SHAPE: with the data from standard input, at offset 128.
npy() {
	local descr="'$2'" header
	[[ $2 != '['* ]] || descr=$2
	printf -v header '%-117s\n' "{'descr': $descr, 'fortran_order': $3, 'shape': (${4:+$4,}), }"
	{ packed 'C a5 C C v/a' 147 NUMPY 1 0 "$header" && cat; } >"$1"
}

# gguf FILE TENSOR_COUNT KEY_COUNT: its keys and tensors from standard input, and then "data".
gguf() {
	{ packed 'a4 V Q< Q<' GGUF 3 "$2" "$3" && cat; } >"$1"
	truncate -s %32 "$1"
	cat data >>"$1"
}

# gguf_key KEY TYPE TEMPLATE VALUE...
gguf_key() {
	packed "Q</a V $3" "$1" "$2" "${@:4}"
}

# gguf_tensor NAME TYPE OFFSET SIZE...: the fastest dimension first.
gguf_tensor() {
	packed "Q</a V (Q<)$(($# - 3)) V Q<" "$1" $(($# - 3)) "${@:4}" "$2" "$3"
}

# A file "model" of the first 619 bytes of "data", whose header is not in their order.
small_model() {
	slice data 0 619 | safetensors model "{$(entry b.weight F32 8,12 3 387),
		$(entry none F32 0,4 619 619),$(entry mask U8 3 0 3),$(entry step I64 '' 611 619),
		$(entry a.weight BF16 4,28 387 611),\"__metadata__\":{\"format\":\"pt\"}}"
}

# A file "quantised": Q8_0 of 4 x 96, in blocks of 32 elements and 34 bytes, and F32 of 5.
quantised_model() {
	{
		gguf_key general.name 8 'Q</a' tiny
		gguf_key layers 4 V 2
		gguf_key nul 8 'Q< a3' 3 a
		gguf_key latin 8 'Q</a' $'caf\xe9'
		gguf_tensor blocks 8 0 96 4
		gguf_tensor norm 0 416 5
	} | gguf quantised 2 4
}

# A directory "shards" with an index, of tensors x and y, which are the first 30 bytes of "data".
sharded_model() {
	mkdir shards
	slice data 0 10 | safetensors shards/one.safetensors "{$(entry x U8 10 0 10)}"
	slice data 10 20 | safetensors shards/two.safetensors "{$(entry y F16 2,5 0 20)}"
	echo '{"weight_map": {"y": "two.safetensors", "x": "one.safetensors"}}' \
		>shards/model.safetensors.index.json
}
