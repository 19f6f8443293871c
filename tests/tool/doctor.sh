# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# What pinstage doctor finds on this system, and on it with something taken away. Sourced by
# tests/tool/run.

readonly URING_CALLS=io_uring_setup,io_uring_enter,io_uring_register
under=()

# examine [ARGUMENT]...: writes "report". The words in the array "under" go before the command.
examine() {
	"${under[@]}" pinstage doctor --device host --json "$@" >report
}

# finds ID [FILTER]: the report has that finding once, and the filter is true of it.
finds() {
	holds report "[.findings[] | select(.id == \"$1\")] | length == 1 and (.[0] | ${2-true})"
}

finds_no() {
	holds report "all(.findings[]; .id | test(\"$1\") | not)"
}

# under_filter ANSWER CALLS
under_filter() {
	under=("$build/tests/tool/refuse" "$@")
	[[ -x ${under[0]} ]] || skip "make test-programs has not been run"
	"${under[@]}" true || skip "needs seccomp filters"
}

# without_capabilities -NAME[,-NAME]...
without_capabilities() {
	((EUID == 0)) || return 0
	under=(setpriv --bounding-set "$1" --inh-caps "$1")
	"${under[@]}" true || skip "root cannot drop capabilities with setpriv(1) here"
}

needs_direct_io() {
	[[ $(stat -fc %T .) != @(tmpfs|ramfs) ]] || skip "TMPDIR is in memory"
	dd if=data of=/dev/null iflag=direct bs=64k count=1 || skip "TMPDIR has no direct I/O"
}

test_doctor_reads_and_diagnoses_made_up_systems() {
	[[ -x $build/tests/tool/unit ]] || skip "make test-programs has not been run"
	env -u CRITERION_TEST_PATTERN "$build/tests/tool/unit" --jobs 1
}

each_device_doctor_lists_the_device_that_load_uses() {
	local used
	used=$(load data --json | jq -c '{name: .device, model}')
	pinstage doctor --json >report
	holds report "any(.devices[]; {name, model} == $used and .memory_bytes > 0)
		and (.devices | length) == .backends.cuda.devices + .backends.opencl.devices + 1
		and all(.backends[]; (.devices == 0) == (.error != null))
		and .device == $(pinstage load /dev/null --json | jq .device)"
	pinstage doctor --device "$device" --json >report
	holds report "[.devices[] | {name, model}] == [$used] and .backends == null"
}

test_doctor_agrees_with_the_system() {
	local pools=(/sys/kernel/mm/hugepages/*/)
	[[ -d ${pools[0]} ]] || pools=()
	examine
	holds report ".kernel.release == \"$(uname -r)\" and .path == null
		and .cpus.online == $(getconf _NPROCESSORS_ONLN)
		and .memory.total_bytes == $(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE)))
		and (.huge_pages.hugetlb | length) == ${#pools[@]}
		and .io_uring.works == $(load data --json | jq '.engine == "uring"')"
}

test_doctor_takes_an_absent_device_as_a_finding() {
	examine --device cuda:99
	holds report '.device == null and .devices[0].memory_bytes == null'
	finds device-unusable '.subject == "cuda:99"'
}

test_doctor_finds_an_nvidia_driver_that_opencl_was_not_told_of() {
	mkdir vendors lib
	cp "$build/libpinstage.so.1" lib/libnvidia-opencl.so.1
	unset OCL_ICD_FILENAMES
	export OCL_ICD_VENDORS=$PWD/vendors LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	pinstage doctor --json >report
	holds report '.backends.opencl | .devices == 0 and (.error | test("no opencl device"))'
	finds nvidia-icd-unlisted '.remedy | test("nvidia.icd")'
	echo libnvidia-opencl.so.1 >vendors/nvidia.icd
	pinstage doctor --json >report
	holds report '.backends.opencl.nvidia_icd == "listed"'
	finds_no icd
}

test_doctor_blames_the_filter_that_refuses_io_uring() {
	local answer calls
	examine
	jq -e .io_uring.works report || skip "io_uring is refused here already"
	finds_no uring
	for answer in EPERM ENOSYS KILL; do
		for calls in $URING_CALLS ${URING_CALLS//,/ }; do
			under_filter $answer "$calls"
			examine data
			holds report '.kernel.seccomp and (.io_uring.works | not)'
			finds uring-filtered '.container_remedy | test("--security-opt seccomp=")'
			finds_no 'uring-(disabled|unsupported|refused)'
		done
	done
	finds uring-filtered '.cost | test("killed")'
}

test_doctor_finds_mbind_refused() {
	under_filter EPERM mbind
	examine
	holds report '.mbind == {works: false, error: "Operation not permitted"}'
	finds mbind-refused '.container_remedy | test("--cap-add SYS_NICE")'
}

test_doctor_holds_the_memlock_limit_against_the_queue() {
	without_capabilities -ipc_lock
	ulimit -l 64 || skip "the hard limit is below 64 KiB"
	examine --pinned 1m
	holds report '.mlock | (.works or .cap_ipc_lock | not) and .queue_bytes == 1048576
		and .limit_bytes == 65536 and .hard_limit_bytes == 65536'
	finds memlock-low '(.remedy | test("ulimit -l")) and (.container_remedy | test("memlock=-1"))'
	examine --pinned 64k
	holds report .mlock.works
	finds_no lock
}

test_doctor_knows_when_a_capability_lifts_the_limit() {
	ulimit -l 0
	load data --json | jq -e '.fallbacks | index("lock") | not' || skip "needs CAP_IPC_LOCK"
	examine
	holds report '.mlock | .works and .cap_ipc_lock and .limit_bytes == 0'
	finds_no lock
}

test_doctor_does_not_blame_the_limit_for_a_filtered_mlock() {
	ulimit -l 64 || skip "the hard limit is below 64 KiB"
	under_filter EPERM mlock
	examine --pinned 64k
	finds mlock-refused
	finds_no memlock
}

test_doctor_finds_a_narrow_affinity() {
	examine
	jq -e '.cpus.usable > 1' report || skip "needs two CPUs"
	under=(taskset -c "$(sed -n 's/^Cpus_allowed_list:[^0-9]*\([0-9]*\).*/\1/p' /proc/self/status)")
	examine
	finds cpu-affinity '.summary | test("on 1 of")'
}

test_doctor_finds_direct_io_on_a_disk_and_changes_nothing() {
	local before type name
	needs_direct_io
	type=$(findmnt -no FSTYPE -T . | tail -n 1)
	mkdir empty
	echo short >short
	before=$(stat -c '%n %s %y %z' data empty short)
	for name in data=file short=file empty=directory; do
		examine "${name%=*}"
		holds report ".path == {name: \"${name%=*}\", kind: \"${name#*=}\", filesystem: \"$type\",
			direct_io: {works: true, error: null}}"
		finds_no 'path|direct'
	done
	[[ $(stat -c '%n %s %y %z' data empty short) == "$before" && -z $(ls -A empty) ]]
}

test_doctor_reads_a_file_of_a_directory_that_it_may_not_write() {
	needs_direct_io
	without_capabilities -dac_override,-dac_read_search
	mkdir full bare
	mkfifo full/fifo bare/fifo
	mv data full
	trap 'chmod 700 full bare' EXIT
	chmod 500 full bare
	examine full
	holds report .path.direct_io.works
	examine bare
	holds report '.path.direct_io.works == null'
	finds direct-untested
	chmod 0 full/data bare
	examine full/data
	finds path-unreadable '.summary == "Permission denied"'
	examine bare
	finds path-unreadable
}

test_doctor_reads_a_block_device_directly() {
	loop=$(losetup --find --show --read-only data) || skip "no loop device can be set up"
	trap 'losetup --detach "$loop"' EXIT
	examine "$loop"
	holds report '.path | .kind == "block-device" and .filesystem == null and .direct_io.works'
}

test_doctor_finds_no_direct_io_on_tmpfs() {
	[[ -w /dev/shm && $(stat -fc %T /dev/shm) == tmpfs ]] || skip "/dev/shm is not a tmpfs"
	examine /dev/shm
	holds report '.path | .filesystem == "tmpfs" and .direct_io.works == false'
	finds path-in-memory '.severity == "note"'
}

test_doctor_takes_a_path_that_it_cannot_use_as_a_finding() {
	examine absent
	holds report '.path | .kind == null and .direct_io.works == null'
	finds path-missing '.subject == "absent"'
	ln -s loop loop
	examine loop
	finds path-unreadable
	needs_direct_io
	: >empty
	examine empty
	finds direct-untested '.summary | test("empty")'
}

test_doctor_neither_waits_for_a_pipe_nor_drains_it() {
	local name
	mkfifo fifo
	for name in fifo /dev/zero /proc/version; do
		examine $name
		holds report '.path.kind == "sequential"'
		finds path-sequential
	done
	[[ $(echo kept | { examine /dev/stdin && cat; }) == kept ]]
}

test_doctor_tells_people_the_same_and_quietly_only_the_findings() {
	local line
	under_filter EPERM $URING_CALLS,mbind
	examine absent
	"${under[@]}" pinstage doctor absent --device host >full 2>stderr
	"${under[@]}" pinstage doctor absent --device host --quiet >quiet 2>>stderr
	jq -r '.findings[] | .id, .summary, .cost, .remedy, .container_remedy // empty' report >lines
	while read -r line; do
		grep -qF -- "$line" full
		grep -qF -- "$line" quiet
	done <lines
	grep -qE '^io_uring +refused' full
	[[ ! -s stderr && $(grep -cvE '^(warning|note|  [a-z]|$)' quiet || true) == 0 ]]
}

test_doctor_keeps_names_as_text() {
	pinstage doctor --device host $'é\e[2J\n\xc2\x9b' >stdout
	grep -qE '^path +é\?\[2J\?\?$' stdout
	pinstage doctor --device host $'a\x9b\xff' >stdout
	grep -qE '^path +a\?\?$' stdout
	examine $'é\e"\n'
	holds report '.path.name == "é\u001b\"\n"'
	examine $'a\xff'
	finds path-missing '.subject == "a?"'
}

test_doctor_uses_colour_on_a_terminal_only_and_never_under_no_color() {
	local command='pinstage doctor absent --device host'
	command -v script >/dev/null || skip "script(1) is not installed"
	export TERM=xterm SHELL=/bin/sh
	NO_COLOR='' script -qec "$command" /dev/null >terminal
	grep -qF $'\e[1;33mwarning' terminal
	NO_COLOR=1 script -qec "$command" /dev/null >plain
	TERM=dumb script -qec "$command" /dev/null >>plain
	NO_COLOR='' sh -c "$command" >>plain
	[[ $(grep -c path-missing plain) == 3 && $(grep -c $'\e' plain || true) == 0 ]]
}

test_doctor_has_every_id_and_key_in_the_manual() {
	local word
	sed -n 's/.*\[FINDING_[A-Z_]*\] = { "\([a-z-]*\)".*/\1/p' \
		"$here/../../tools/pinstage/doctor/findings.c" >words
	grep -q uring-filtered words
	pinstage doctor absent --json | jq -r '[paths | .[] | strings] | unique[]' >>words
	while read -r word; do
		grep -qE "^\.(It )?Cm (.* )?$word( |$)" "$here/../../man/man1/pinstage.1" || echo "$word"
	done <words | diff /dev/null -
}
