# SPDX-License-Identifier: MIT
"""The part of the Hugging Face hub that reading needs. The hub's own client works against it."""

import hashlib
import json
import re
import urllib.parse

from origin import File, Reply

PAGE = 2
_API = re.compile(r"/api/(models|datasets)/([^/]+/[^/]+)/(revision|tree)/([^/]+)/?(.*)")
_RESOLVE = re.compile(r"/(?:(datasets)/)?([^/]+/[^/]+)/(resolve)/([^/]+)/(.*)")


class Hub:
    """Weights are redirected to a second server, whose signed links can expire."""

    def __init__(self, origin, storage):
        self.origin, self.storage = origin, storage
        self.commits, self.branches = {}, {}
        self.token, self.signature = None, 0
        origin.answer, storage.answer = self._answer, self._answer_storage

    def commit(self, repository, files, branch="main", kind="models"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[kind, repository, commit] = {name: File(data) for name, data in files.items()}
        self.branches[kind, repository, branch] = commit
        return commit

    def _answer_storage(self, request):
        expired = request.query.get("Signature") != f"s{self.signature}"
        return Reply(403) if expired else self.storage.serve_file(request)

    def _answer(self, request):
        if self.token and request.headers.get("Authorization") != f"Bearer {self.token}":
            return Reply(401, {"X-Error-Code": "GatedRepo"})
        target = request.target.partition("?")[0]
        found = _API.fullmatch(target) or _RESOLVE.fullmatch(target)
        if not found:
            return Reply(404)
        kind, repository, action, revision, path = map(urllib.parse.unquote, found.groups("models"))
        commit = self.branches.get((kind, repository, revision), revision)
        files = self.commits.get((kind, repository, commit))
        if files is None:
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        if action == "revision":
            siblings = [{"rfilename": name} for name in files]
            return _json({"id": repository, "sha": commit, "siblings": siblings})
        if action == "tree":
            return self._list(request, files, path and path + "/")
        return self._resolve(request, files.get(path), path, commit)

    def _list(self, request, files, prefix):
        entries = {}
        for name in (name for name in files if name.startswith(prefix)):
            first, slash, _ = name.removeprefix(prefix).partition("/")
            is_folder = slash and request.query.get("recursive", "").lower() != "true"
            path = prefix + first if is_folder else name
            kind, size = ("directory", 0) if is_folder else ("file", len(files[name].data))
            entries[path] = {"type": kind, "path": path, "size": size, "oid": files[name].tag[1:-1]}
        if not entries:
            return Reply(404, {"X-Error-Code": "EntryNotFound"})
        start = int(request.query.get("cursor", 0))
        reply = _json(list(entries.values())[start : start + PAGE])
        if start + PAGE < len(entries):
            query = urllib.parse.urlencode(request.query | {"cursor": start + PAGE})
            link = f"{self.origin.url}{request.target.partition('?')[0]}?{query}"
            reply.headers["Link"] = f'<{link}>; rel="next"'
        return reply

    def _resolve(self, request, file, path, commit):
        if file is None:
            return Reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if path.endswith(".json"):
            reply = file.answer(request)
        else:
            blob = "/" + file.tag[1:-1]
            self.storage.files[blob] = file
            location = f"{self.storage.url}{blob}?Signature=s{self.signature}"
            linked = {"X-Linked-Etag": file.tag, "X-Linked-Size": len(file.data)}
            reply = Reply(302, {"Location": location} | linked)
        reply.headers["X-Repo-Commit"] = commit
        return reply


def _json(value):
    return Reply(200, {"Content-Type": "application/json"}, json.dumps(value).encode())
