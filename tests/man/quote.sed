# SPDX-License-Identifier: MIT
#
# An example as it stands in its page: sed -f tests/man/quote.sed man/examples/NAME.c
/SPDX-License-Identifier/d
s/\\/\\e/g
s/-/\\-/g
s/'/\\(aq/g
s/^\./\\\&./
