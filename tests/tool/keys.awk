# SPDX-License-Identifier: MIT
#
# usage: awk -v name=NAME -v all=[yes] -f keys.awk - FOUND <LISTED
#
# Compares two lists of "PATH TYPE". A listed path may be missing only from an array, which may be
# empty, or from what is null; with all, every one must be found, and with a type other than null.

function wrong(what)
{
	print name ": " what
	failed = 1
}

function is_due(path)
{
	sub(/(\[\]|\.[^.[]*)$/, "", path)
	return all || path == "" || (path in found && found[path] ~ /object/)
}

FILENAME == "-" { listed[$1] = "|" $2 "|"; next }
{ found[$1] = found[$1] $2 }
!($1 in listed) { wrong($0 " is not listed"); next }
!index(listed[$1], "|" $2 "|") { wrong($0 " is listed with another type") }

END {
	for (path in listed) {
		if (!(path in found)) {
			if (is_due(path))
				wrong(path " is missing")
		} else if (all && found[path] == "null") {
			wrong(path " is only null")
		}
	}
	exit failed
}
