#compdef pinstage
# SPDX-License-Identifier: MIT

local -a own array=(
	'--shape=[the dimensions of a raw array, slowest first]:dimensions: '
	'--dtype=[its elements]:type:(BOOL U8 U16 U32 U64 I8 I16 I32 I64 F16 BF16 F32 F64 C64 F8_E4M3 F8_E5M2)'
	'--slice=[only this box]:slices: '
	'--swap[reverse the bytes of each number]'
) readback=(
	'--verify[read device memory back and compare it]'
	'--out=[write device memory to a file]:file:_files'
	'--follow-symlinks[write to the target of a symbolic link]'
) model=(
	'--variant=[which of the models in a directory]:variant: '
) chosen=(
	'*--tensor=[the tensors whose names match]:glob: '
	'--level=[this level of an OME-Zarr image]:number: '
) records=(
	'--member=[take the members of tar shards with this extension]:extension: '
	'--files[each file is a record]'
	'--files-from=[each file in this list is a record]:file:_files'
)

if ((CURRENT == 2)); then
	compadd -- load inspect pack unpack batches bench doctor --version --help
	return
fi

case $words[2] in
load)
	own=($array $readback $model $chosen
		'--offset=[start at this offset of each file]:size: '
		'--length=[load this much of each file]:size: '
		'--cast=[convert the elements to this type]:type:(U16 U32 U64 I16 I32 I64 F16 BF16 F32 F64 F8_E4M3 F8_E5M2)'
		'--into=[the kind of device memory]:kind:(linear pitched image)'
		'--tensors[load all tensors]'
		'--decompress[load the contents of gzip or zstd files]'
		'--pack[pack the saved file]'
		'--save=[write the tensors as a safetensors file]:file:_files')
	;;
inspect)
	own=($model $records)
	;;
pack | unpack)
	own=('--follow-symlinks[write to the target of a symbolic link]')
	;;
batches)
	own=($readback $records $chosen
		'--patch=[each record is a random box of this shape]:dimensions: '
		'--count=[so many boxes make an epoch]:number: '
		'--record=[the size of a record]:size: '
		'--stride=[from one record to the next]:size: '
		'--offset=[read raw records from this offset of each file]:size: '
		'--dtype=[the elements of raw records]:type:(BOOL U8 U16 U32 U64 I8 I16 I32 I64 F16 BF16 F32 F64 C64 F8_E4M3 F8_E5M2)'
		'--batch=[records in a batch]:number: '
		'--seed=[shuffle by this number]:number: '
		'--epoch=[the epoch, from 0]:number: '
		'--rank=[take the share of this rank]:number: '
		'--world=[the number of ranks]:number: '
		'--drop-last[leave out what does not fill the last batches]'
		'--pad[fill the last batches with repeated records]'
		'--skip=[start after so many batches]:number: '
		'--prefetch=[load so many batches ahead]:number: '
		'--ids[print the record numbers of each batch]')
	;;
bench)
	own=($array
		'--size=[move this much]:size: '
		'--runs=[report the median of so many runs]:number: '
		'--rows=[measure only these rows]:rows: ')
	;;
esac

shift words
((CURRENT--))
_arguments -S $own \
	'--device=[the device]:device:(auto host cuda opencl)' \
	'--engine=[how files are read]:engine:(auto uring threads)' \
	'--route=[the way that bytes take]:route:(auto buffered direct mapped)' \
	'--immutable[promise that nobody changes the files]' \
	'--growing[read files that are still being written]' \
	'--pinned=[pin at most this much host memory]:size: ' \
	'--threads=[use at most so many lanes]:number: ' \
	'--json[print the result as one JSON object]' \
	'--quiet[print no progress, notes or summary]' \
	'--help[list the options]' \
	'*:file:_files'
