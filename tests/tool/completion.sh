# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# The shells' completions against options.list, which interface.sh holds to the command. Sourced by
# tests/tool/run.

# bash_offers WORD...: for the last of the words after "pinstage".
bash_offers() (
	# shellcheck source=tools/packaging/completion.bash
	. "$here/../../tools/packaging/completion.bash"
	set +e && trap - ERR
	COMP_WORDS=(pinstage "$@") COMP_CWORD=$#
	compopt() { :; }
	_pinstage
	printf '%s\n' "${COMPREPLY[@]}" | sed '/^$/d' | sort
)

# zsh_specs WORD...: what the completion hands to zsh's own functions.
zsh_specs() {
	zsh -fc '_arguments compadd() { print -l -- $@ }
		words=(pinstage "$@") CURRENT=$(($# + 1))
		. $0' "$here/../../tools/packaging/completion.zsh" "$@"
}

lines() {
	printf '%s\n' "$@" | sort
}

# shellcheck disable=SC2046,SC2086 # lists of words are meant to split
test_bash_completes_commands_options_and_their_values() {
	local command option kind choices
	bash_offers '' | diff <(lines $(commands) --help --version) -
	for command in $(commands); do
		listed options.list "$command" >options
		bash_offers "$command" -- | diff <(lines $(cut -d ' ' -f 1 options) --help) -
		while read -r option kind choices; do
			case $kind in
			choice) bash_offers "$command" "$option" '' | diff <(lines $choices) - ;;
			flag) [[ $(bash_offers "$command" "$option" --j) == --json ]] ;;
			size | number) [[ ! $(bash_offers "$command" "$option" --j) ]] ;;
			esac
		done <options
	done
	[[ $(bash_offers load --route = d) == direct && $(bash_offers load --route =) == auto* ]]
	[[ ! $(bash_offers load da)$(bash_offers load -- --j) ]]
	for option in $(bash_offers load --dtype ''); do
		load data --shape 8 --dtype "$option"
	done
}

# shellcheck disable=SC2046 # as above
test_zsh_completes_commands_options_and_their_values() {
	local command
	command -v zsh >/dev/null || skip "there is no zsh"
	zsh_specs '' | sort | diff <(lines -- $(commands) --help --version) -
	for command in $(commands); do
		zsh_specs "$command" '' | sed -En '/^--help/d; s/^\*//; s/^(--(device|dtype|cast))=.*/\1 value/p
			s/^(--[a-z-]+)\[.*/\1 flag/p
			s/^(--[a-z-]+)=.*:\((.*)\)$/\1 choice \2/p
			s/^(--[a-z-]+)=.*/\1 value/p' | sort >offered
		listed options.list "$command" | sed -E 's/ (size|number|text).*/ value/' | diff - offered
	done
}
