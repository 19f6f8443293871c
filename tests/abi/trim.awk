# SPDX-License-Identifier: MIT
#
# usage: awk -f trim.awk BASELINE CURRENT
#
# Prints CURRENT, an ABI as abidw writes it, without what types may gain: new enumerators, and the
# members that lie past the old size of a struct that starts with struct_size.

function attribute(name)
{
	if (!match($0, " " name "='[^']*'"))
		return ""
	return substr($0, RSTART + length(name) + 3, RLENGTH - length(name) - 4)
}

/<(class|union|enum)-decl / { type = attribute("name"); bits = attribute("size-in-bits") + 0 }
/<data-member / { offset = attribute("layout-offset-in-bits") + 0 }

NR == FNR {
	if (/<enumerator /)
		known[attribute("name")]
	if (/<var-decl name='struct_size'/ && offset == 0)
		old_bits[type] = bits
	next
}

/<enumerator / && !(attribute("name") in known) { next }
/<class-decl / && type in old_bits && bits > old_bits[type] {
	sub(/size-in-bits='[0-9]+'/, "size-in-bits='" old_bits[type] "'")
}
/<data-member / { added = type in old_bits && offset >= old_bits[type] }
!added { print }
/<\/data-member>/ { added = 0 }
