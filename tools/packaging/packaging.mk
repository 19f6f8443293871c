# SPDX-License-Identifier: MIT
#
# Installing, the tarball and the Debian packages.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/pinstage

TARBALL := $(BUILD)/pinstage-$(VERSION).tar.gz

.PHONY: install uninstall dist deb-deps deb

install: all
install uninstall:
	$(foreach name,BUILD VERSION SONAME DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR MANDIR \
		DOCDIR,$(name)='$($(name))') tools/packaging/install $@

dist:
	tools/packaging/make-tarball $(TARBALL)

# After deps, because apt takes one caller at a time.
deb-deps: deps
	tools/packaging/install-deps debhelper

deb: dist | $(filter deps deb-deps,$(MAKECMDGOALS))
	CUDA_HOME='$(CUDA_HOME)' tools/packaging/make-deb $(TARBALL) $(BUILD)/deb
