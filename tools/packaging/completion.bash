# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completion of pinstage(1) for bash. Where it offers nothing, bash completes a file's name.

_pinstage_options() {
	echo --device --engine --route --immutable --growing --pinned --threads --json --quiet --help
	case $1 in
	load)
		echo --offset --length --verify --out --shape --dtype --slice --swap --cast --into
		echo --tensors --tensor --variant --save --pack --follow-symlinks --level --decompress
		;;
	inspect) echo --variant --member --files --files-from ;;
	pack | unpack) echo --follow-symlinks ;;
	batches)
		echo --record --stride --batch --seed --epoch --rank --world --skip --prefetch
		echo --offset --drop-last --pad --verify --ids --out --follow-symlinks
		echo --dtype --member --files --files-from --patch --count --tensor --level
		;;
	bench) echo --size --runs --rows --shape --dtype --slice --swap ;;
	esac
}

# Fails unless the option takes a value other than a file's name.
_pinstage_values() {
	case $1 in
	--device) echo auto host cuda opencl ;;
	--engine) echo auto uring threads ;;
	--route) echo auto buffered direct mapped ;;
	--into) echo linear pitched image ;;
	--dtype | --cast) echo BOOL {U,I}{8,16,32,64} F16 BF16 F32 F64 C64 F8_E4M3 F8_E5M2 ;;
	--pinned | --threads | --offset | --length | --shape | --slice | --tensor | --variant) ;;
	--record | --stride | --batch | --seed | --epoch | --rank | --world | --skip | --prefetch) ;;
	--size | --runs | --rows | --member | --patch | --count | --level) ;;
	*) return 1 ;;
	esac
}

_pinstage() {
	local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} offers

	# bash makes three words of --route=direct.
	if [[ $word == = ]]; then
		word=
	elif [[ $before == = ]]; then
		before=${COMP_WORDS[COMP_CWORD - 2]}
	fi

	COMPREPLY=()
	if ((COMP_CWORD == 1)); then
		offers='load inspect pack unpack batches bench doctor --version --help'
	elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
		return 0
	elif ! offers=$(_pinstage_values "$before"); then
		[[ $word == -* ]] || return 0
		offers=$(_pinstage_options "${COMP_WORDS[1]}")
	fi
	compopt +o default 2>/dev/null
	mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$word")
}

complete -o default -F _pinstage pinstage
