# SPDX-License-Identifier: MIT
#
# usage: awk -v part=PART -f page.awk PAGE...
#
#   names      the names in NAME
#   synopsis   SYNOPSIS, as C
#   structs    the displays in DESCRIPTION that define a struct, as C
#   prose      all but the title and EXAMPLES
#   NAME.c     the display that follows the comment: .\" man/examples/NAME.c

function arguments(text)
{
	text = substr($0, 5)
	gsub(/"/, "", text)
	return text
}

$1 == ".Sh" { section = arguments() }

part == "names" && section == "NAME" && $1 == ".Nm" { print $2 }

part == "synopsis" && section == "SYNOPSIS" {
	if ($1 == ".In") {
		print "#include <" $2 ">"
	} else if ($1 == ".Ft") {
		type = arguments()
	} else if ($1 == ".Fo") {
		printf "%s %s(", type, $2
		separator = ""
	} else if ($1 == ".Fa") {
		printf "%s%s", separator, arguments()
		separator = ", "
	} else if ($1 == ".Fc") {
		print ");"
	}
}

part == "prose" && $1 != ".Dt" && section != "EXAMPLES" { print }

$1 == ".Ed" { showing = 0 }
part == "structs" && section == "DESCRIPTION" && /^struct [a-z0-9_]+ [{]/ { showing = 1 }
showing { print }
$1 == ".Bd" && section == "EXAMPLES" && previous == ".\\\" man/examples/" part { showing = 1 }
{ previous = $0 }
