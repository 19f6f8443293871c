# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# What the scripts that measure figures share. They set "pinstage" and "rounds", then source this.
# CUDA_DEVICE and OPENCL_DEVICE name other devices than the first of each kind.

cuda=${CUDA_DEVICE:-cuda} opencl=${OPENCL_DEVICE:-opencl}
devices="$cuda $opencl" # those that are measured; a script may change it before "describe"

# A line for each sample, which starts with the name of its case.
samples=$(mktemp)
trap 'rm -f "$samples"' EXIT

# From here on, Ctrl-C or a time limit makes the script's print_table show the samples so far. The
# signal may come while standard output is redirected.
keep_when_stopped() {
	exec {terminal}>&1
	trap '{ echo "stopped early, with fewer rounds:" && print_table; } >&$terminal; exit 1' INT TERM
}

# The first value of a key in the JSON on standard input.
value() {
	grep -oE "\"$1\": (\"[^\"]*\"|[^,}]*)" | sed -n '1s/^[^:]*: "\?\([^"]*\)"\?$/\1/p'
}

# The named row, out of the benchmark's JSON on standard input.
row() {
	grep -oE "\{\"name\": \"$1\"[^}]*\}"
}

# make_file PATH BYTES: one reader of /dev/urandom would take longer than a case does.
make_file() {
	local file=$1 bytes=$2 part parts=16 writers=()
	local each=$(((bytes + parts - 1) / parts))
	for ((part = 0; part < parts; part++)); do
		dd if=/dev/urandom of="$file" bs=4M count=$each seek=$((part * each)) status=none \
			iflag=fullblock,count_bytes oflag=seek_bytes conv=notrunc &
		writers+=($!)
	done
	for part in "${writers[@]}"; do
		wait "$part"
	done
	truncate -s "$bytes" "$file"
}

evict() {
	dd if="$1" iflag=nocache count=0 status=none
}

model_of() {
	"$pinstage" load /dev/null --device "$1" --json | value model || true
}

# describe SIZE. Where NVIDIA's OpenCL is not registered, the first OpenCL device is often a CPU,
# whose figures must not pass for the card's.
describe() {
	local card other
	card=$(model_of "$cuda") other=$(model_of "$opencl")
	printf '%s: %s\n' "$cuda" "$card" "$opencl" "$other"
	if [[ ! ${OPENCL_DEVICE-} && " $devices " == *" $opencl "* &&
		$card && $other && $card != "$other" ]]; then
		echo "$0: OpenCL's device is not CUDA's; run 'pinstage doctor', or set OPENCL_DEVICE" >&2
		exit 1
	fi
	echo "$1, $(nproc) CPUs, Linux $(uname -r), medians of $rounds"
}

# The cases, in the order of their first samples.
cases() {
	awk '!seen[$1]++ { print $1 }' "$samples"
}

# The sorted values of a case in one column.
column_of() {
	awk -v name="$1" -v column="$2" '$1 == name { print $column }' "$samples" | sort -g
}

median() {
	column_of "$@" | awk '{ sorted[NR] = $0 } END { print sorted[int((NR + 1) / 2)] }'
}

least() {
	column_of "$@" | sed -n 1p
}

most() {
	column_of "$@" | sed -n '$p'
}
