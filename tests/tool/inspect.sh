# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# What pinstage inspect lists. Sourced by tests/tool/run.

test_inspect_lists_tensors_by_offset_with_metadata_and_totals() {
	small_model
	pinstage inspect model --device cuda:99 >table
	diff - table <<-EOF
		name      dtype  shape    size
		mask      U8     3         3 B
		b.weight  F32    8 x 12  384 B
		a.weight  BF16   4 x 28  224 B
		step      I64    scalar    8 B
		none      F32    0 x 4     0 B

		metadata
		  format  pt

		5 tensors, 212 parameters, 619 B in 1 safetensors file
		  F32   2 tensors, 96 parameters, 384 B
		  BF16  1 tensor, 112 parameters, 224 B
		  I64   1 tensor, 1 parameter, 8 B
		  U8    1 tensor, 3 parameters, 3 B
	EOF
	pinstage inspect model --quiet | diff - <(sed -n 2,6p table)
}

test_inspect_gives_each_tensor_its_place_in_json() {
	small_model
	pinstage inspect model --json >report
	holds report '.format == "safetensors" and .files == ["model"] and .metadata == {format: "pt"}
		and [.tensors[].name] == ["mask", "b.weight", "a.weight", "step", "none"]
		and .tensors[3].shape == [] and .tensors[1] == {name: "b.weight", dtype: "F32",
			shape: [8, 12], strides: [12, 1], bytes: 384, file: "model", big_endian: false,
			fortran_order: false, unknown_type: false, offset: '$(($(stat -c %s model) - 616))'}
		and (.totals | del(.dtypes)) == {tensors: 5, parameters: 212, bytes: 619, files: 1}
		and .totals.dtypes.F32 == {tensors: 2, parameters: 96, bytes: 384}'
}

test_inspect_names_the_file_when_there_are_several() {
	sharded_model
	pinstage inspect shards >table
	grep -xE 'y +F16 +2 x 5 +20 B  two.safetensors' table
	grep -x '2 tensors, 20 parameters, 30 B in 2 safetensors files' table
	pinstage inspect shards/*.json --json >report
	holds report '[.tensors[].file] == ["shards/one.safetensors", "shards/two.safetensors"]'
}

test_inspect_notes_byte_order_fortran_order_and_records() {
	slice data 0 48 | npy odd.npy '>f8' True 2,3
	slice data 0 18 | npy records.npy "[('x', '<i4'), ('y', '<i2')]" False 3
	pinstage inspect odd.npy | grep -E ' F64 +2 x 3 +48 B  big-endian, Fortran order$'
	pinstage inspect odd.npy records.npy --json >report
	holds report '.format == "npy" and (.tensors[0] | .big_endian and .fortran_order and
		.strides == [1, 2] and .offset == 128) and
		(.tensors[1] | .bytes == 18 and (.dtype | contains("<i2")))'
}

test_inspect_of_a_file_without_tensors_has_only_totals() {
	safetensors empty '{}' </dev/null
	[[ $(pinstage inspect empty) == '0 tensors, 0 parameters, 0 B in 1 safetensors file' ]]
	pinstage inspect empty --json >report
	holds report '.tensors == [] and .metadata == {} and .totals.dtypes == {}'
}

test_inspect_keeps_metadata_exact_in_json_and_short_in_the_table() {
	{
		gguf_key real 12 'd<' 0.12345678901234566
		gguf_key largest 11 'q<' 9223372036854775807
		gguf_key larger 10 'Q<' 18446744073709551615
		gguf_key flag 7 C 1
		gguf_key digits 8 'Q</a' 12
		gguf_key nul 8 'Q< a2' 2 a
		gguf_key list 9 'V Q< V*' 4 1000 {1..1000}
		gguf_tensor blocks 8 0 96 4
	} | gguf model 1 7
	pinstage inspect model --json >report
	holds report '.format == "gguf" and (.tensors[0] | .dtype == "Q8_0" and .shape == [4, 96] and
		.bytes == 408) and (.metadata | del(.largest)) == {real: 0.12345678901234566, flag: true,
		larger: 18446744073709551615, digits: "12", nul: "a\u0000", list: [range(1; 1001)]}'
	grep -qF '"largest": 9223372036854775807, "larger": 18446744073709551615,' report
	pinstage inspect model | grep -xE '  list +\[1, ?2,.{60,66}\.\.\.'
}

test_inspect_loses_no_metadata_that_json_has_no_value_for() {
	{
		gguf_key latin 8 'Q</a' $'caf\xe9'
		gguf_key tokens 9 'V Q< Q</a Q</a' 8 2 ok $'\xe9\x87'
		gguf_key floats 9 'V Q< V*' 6 4 $((0x7f800000)) $((0xff800000)) $((0x7fc00000)) \
			$((0x3fc00000))
		gguf_key limit 6 V $((0x7f800000))
		gguf_key $'k\xfe' 4 V 1
		gguf_key $'k\xff' 4 V 2
	} | gguf model 0 6
	pinstage inspect model --json >report
	holds report '.metadata == {latin: {bytes: "636166e9"}, tokens: ["ok", {bytes: "e987"}],
		floats: [{float: "inf"}, {float: "-inf"}, {float: "nan"}, 1.5], limit: {float: "inf"},
		({bytes: "6bfe"} | tojson): 1, ({bytes: "6bff"} | tojson): 2}'
	pinstage inspect model | grep -E '^  limit .*inf'
}

test_a_tensor_of_an_unknown_type_is_listed_and_refuses_only_itself() {
	{ gguf_tensor norm 0 0 5 && gguf_tensor future 999 32 64 2; } | gguf model 2 0
	pinstage inspect model | grep -E '^future +GGUF_TYPE_999 +2 x 64 +unknown  unknown type'
	pinstage inspect model --json >report
	holds report '[.tensors[].unknown_type] == [false, true]'
	refused 1 "'future' has the unknown type GGUF_TYPE_999; .*--tensor" load model --tensors
	load model --tensor norm --verify --out - | cmp - <(slice data 0 20)
}

test_a_variant_picks_one_of_the_models_in_a_directory() {
	mkdir models
	printf a | safetensors models/model.fp16.safetensors "{$(entry half U8 1 0 1)}"
	printf b | safetensors models/model.bf16.safetensors "{$(entry brain U8 1 0 1)}"
	refused 1 'several models.* give --variant' pinstage inspect models
	pinstage inspect models --variant bf16 --quiet | grep '^brain '
	[[ $(load models --variant fp16 --out -) == a ]]
	refused 1 'no model of the variant .*fp8' load models --variant fp8
	refused 1 'drop --variant' load models/model.fp16.safetensors --variant bf16
}

test_inspect_prints_nothing_from_a_file_that_a_terminal_would_obey() {
	local name=$'a\e[2J\n\x7f\xc2\x9b\xe2\x80\xae\xe2\x81\xa6"\\\xc3\xa9\xf0\x9f\x98\x80'
	local strays=$'b\xff\xc0\x80\xed\xa0\x80\xe2\x82' unsafe='[\x00-\x09\x0b-\x1f\x7f\xc2\xe2\xff]'
	{
		gguf_key "$name" 8 'Q</a' "$name$strays"
		gguf_key list 9 'V Q< Q</a' 8 1 "$name"
		gguf_tensor "$name" 0 0 1
		gguf_tensor "$strays" 0 32 1
	} | gguf model 2 2
	pinstage inspect model >table
	pinstage inspect model --json >report
	[[ $(cat table report | LC_ALL=C grep -acP "$unsafe" || true) == 0 ]]
	grep -F $'a?[2J?????"\\\xc3\xa9\xf0\x9f\x98\x80  F32' table
	grep -F 'b????????  ' table
	jq -j '.tensors[0].name' report | cmp - <(printf %s "$name")
	# shellcheck disable=SC2016 # variables of jq
	holds report '.tensors[0].name as $name | .tensors[1].name as $strays |
		$strays == "b" + "\ufffd" * 8 and .tensors[1].name_bytes == "62ffc080eda080e282" and
		(.metadata[$name].bytes | endswith("62ffc080eda080e282")) and .metadata.list == [$name]'
	refused 2 "tensor 'a\?\[2J\?{5}\"" load model --tensors --slice 5
}

test_inspect_refuses_what_holds_no_tensors() {
	mkdir nothing
	refused 1 'data' pinstage inspect data --json
	refused 1 'absent: No such file' pinstage inspect absent
	refused 1 'nothing' pinstage inspect nothing
	refused 2 'needs a PATH' pinstage inspect
	refused 2 "cannot come from '-'" pinstage inspect -
}
