"""A stand-in for GitHub's REST API over a real bare repository, so that branches and merges are real git.

github = GitHub(proxy, hub)         # mounted as api.github.com
env = github.env                    # as Actions sets it; `github.env_of("owner")` has a personal token
github.merge(number), github.close(number), github.say(number, "stranger", "/approve")
github.fail("POST /issues", 502, done=True)
"""

import base64
import json
import os
import re
import subprocess
import threading
from datetime import UTC, datetime
from itertools import count

from tests.support.git import git
from tests.support.proxy import HangUp, Response

BOT, REPOSITORY = "github-actions[bot]", "owner/desk"
API = f"https://api.github.com/repos/{REPOSITORY}"
ACTIONS_TOKEN = "ghs_standInTokenOfActions"
ROUTES = []

# act gives this to every step, so it must differ from the token that only some steps may see.
ID_REQUEST_TOKEN = "ghp_standIn_idTokenRequest"
ID_TOKEN_ENV = {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{API}/id-token", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": ID_REQUEST_TOKEN}


class Refusal(Exception):
    def __init__(self, status, message):
        self.response = Response(status, {"message": message})


def route(pattern):
    def register(handler):
        ROUTES.append((re.compile(pattern), handler))
        return handler

    return register


class GitHub:
    def __init__(self, proxy, hub, now=lambda: datetime.now(UTC)):
        self.hub, self.now = hub, now
        self.issues = {}  # Number to issue, as the API shows it. Pull requests are among them.
        self.comments = {}  # Id to comment.
        self.dispatches = []  # Workflow file and request body.
        self.deployments = {}  # Commit to the artifact that Pages published for it.
        self.on_deploy = lambda artifact: None
        self.permissions = {"owner": "admin"}
        self.may_open_pulls = True
        self.unsettled_merges = 0  # How many merges are refused, as they are for a moment after a push.
        self.calls = []  # Such as "POST /issues/1/comments".
        self._faults, self._ids, self._lock = [], count(1001), threading.RLock()
        proxy.mount("api.github.com", self.answer)

    @property
    def env(self):
        names = {"GITHUB_API_URL": "https://api.github.com", "GITHUB_SERVER_URL": "https://github.com"}
        return names | {"GITHUB_TOKEN": ACTIONS_TOKEN, "GITHUB_REPOSITORY": REPOSITORY}

    def env_of(self, login):
        return self.env | {"GITHUB_TOKEN": f"ghp_standIn_{login}"}

    def fail(self, call, status, *, done=False, times=1):
        """Calls that match the pattern get this status, or no answer for None. With `done` they take effect first."""
        self._faults += [(re.compile(call), status, done)] * times

    # What people see and do.

    def tickets(self, state="open"):
        return [each for each in self.issues.values() if "head" not in each and state in ("all", each["state"])]

    def pulls(self, state="open"):
        return [self._pull(n) for n, each in self.issues.items() if "head" in each and state in ("all", each["state"])]

    def comments_on(self, number):
        return [comment for comment in self.comments.values() if comment["number"] == number]

    def changed(self, number):
        return [file["filename"] for file in self._files(number)]

    def say(self, number, login, body):
        key = next(self._ids)
        self.comments[key] = {
            "id": key,
            "number": number,
            "url": f"{API}/issues/comments/{key}",
            "html_url": f"{self._issue(number)['html_url']}#issuecomment-{key}",
            "user": _user(login),
            "body": _checked(body),
            "updated_at": self._time(),
        }
        return self.comments[key]

    def open_issue(self, login, title, body=""):
        number = len(self.issues) + 1
        self.issues[number] = {
            "number": number,
            "url": f"{API}/issues/{number}",
            "html_url": f"https://github.com/{REPOSITORY}/issues/{number}",
            "title": title,
            "body": _checked(body),
            "user": _user(login),
            "state": "open",
            "closed_at": None,
            "closed_by": None,
        }
        return self.issues[number]

    def open_pull(self, login, branch, title="A change", body="", source=REPOSITORY):
        """The branch is in the bare repository, even when `source` names a fork."""
        if not (sha := self._sha(f"refs/heads/{branch}")):
            raise Refusal(422, "Validation Failed: head is invalid")
        if any(pull["head"]["ref"] == branch for pull in self.pulls()):
            raise Refusal(422, f"A pull request already exists for owner:{branch}.")
        issue = self.open_issue(login, title, body)
        issue["html_url"] = issue["html_url"].replace("/issues/", "/pull/")
        issue["head"] = {"ref": branch, "sha": sha, "repo": {"full_name": source}}
        issue["base"] = {"ref": self.hub.branch, "sha": self.hub.head(), "repo": {"full_name": REPOSITORY}}
        issue |= {"merged_at": None, "merged": False, "pull_request": {"html_url": issue["html_url"]}}
        return self._pull(issue["number"])

    def close(self, number, login="owner"):
        self._issue(number).update(state="closed", closed_at=self._time(), closed_by=_user(login))

    def merge(self, number, login="owner", sha=None):
        pull, main = self._pull(number), self.hub.head()
        head = pull["head"]["sha"]
        if sha not in (None, head):
            raise Refusal(409, "Head branch was modified. Review and try the merge again.")
        tree = git(self.hub.path, "merge-tree", "--write-tree", main, head, check=False)
        if pull["state"] != "open" or "\n" in tree:
            raise Refusal(405, "Pull Request is not mergeable")
        commit = git(self.hub.path, "commit-tree", tree, "-p", main, "-p", head, "-m", f"Merge pull request {number}")
        git(self.hub.path, "update-ref", f"refs/heads/{self.hub.branch}", commit, main)
        self.close(number, login)
        self.issues[number] |= {"merged": True, "merged_at": self._time()}
        return commit

    # The API.

    def answer(self, request):
        with self._lock:
            call = f"{request.method} {request.path.removeprefix(f'/repos/{REPOSITORY}')}"
            self.calls.append(call)
            if not (fault := next((each for each in self._faults if each[0].fullmatch(call)), None)):
                return self._serve(call, request)
            self._faults.remove(fault)
            if fault[2]:
                self._serve(call, request)
            if fault[1] is None:
                raise HangUp
            return Response(fault[1], {"message": "Server Error"})

    def _serve(self, call, request):
        token = request.headers.get("Authorization", "").split(" ")[-1]
        if token != ACTIONS_TOKEN and not token.startswith("ghp_standIn_"):
            return Response(401, {"message": "Bad credentials"})
        request.login = BOT if token == ACTIONS_TOKEN else token.removeprefix("ghp_standIn_")
        try:
            for pattern, handler in ROUTES:
                if match := pattern.fullmatch(call):
                    body = handler(
                        self, request, *(int(g) if re.fullmatch(r"\d{1,9}", g) else g for g in match.groups())
                    )
                    if isinstance(body, Response):
                        return body
                    if isinstance(body, list):
                        return _page(request, body)
                    return Response(204) if body is None else Response(201 if request.method == "POST" else 200, body)
            raise Refusal(404, "Not Found")
        except Refusal as refusal:
            return refusal.response

    @route(r"GET ")
    def _repository(self, _):
        return {"url": API, "name": "desk", "full_name": REPOSITORY, "default_branch": self.hub.branch}

    @route(r"GET /tarball/(.+)")
    def _tarball(self, _, ref):
        command = ["git", "archive", "--format=tar.gz", "--prefix=owner-desk-0000000/", ref]
        return Response(200, subprocess.check_output(command, cwd=self.hub.path))

    @route(r"GET /id-token")
    def _id_token(self, _):
        return {"value": "stand-in-id-token"}

    @route(r"POST /pages/deployments")
    def _deploy(self, request):
        """The version must be a commit. A second deployment of it succeeds, and publishes nothing."""
        asked = json.loads(request.body)
        version = asked["pages_build_version"]
        if not self._sha(f"{version}^{{commit}}") or asked["oidc_token"] != "stand-in-id-token":
            raise Refusal(404, "Not Found")
        if version not in self.deployments:
            self.deployments[version] = asked["artifact_id"]
            self.on_deploy(asked["artifact_id"])
        return {"id": version, "page_url": "https://owner.github.example/desk/"}

    @route(r"GET /pages/deployments/(\w+)")
    def _deployment(self, _, version):
        return {"status": "succeed" if version in self.deployments else "deployment_lost"}

    @route(r"GET /user")
    def _me(self, request):
        _personal(request)
        return _user(request.login)

    @route(r"GET /actions/permissions/workflow")
    def _settings(self, request):
        _personal(request)
        return {"default_workflow_permissions": "read", "can_approve_pull_request_reviews": self.may_open_pulls}

    @route(r"POST /actions/workflows/([^/]+)/dispatches")
    def _dispatch(self, request, workflow):
        self.dispatches.append((workflow, request.json()))

    @route(r"GET /collaborators/([^/]+)/permission")
    def _permission(self, _, login):
        return {"permission": self.permissions.get(login, "read"), "user": _user(login)}

    @route(r"GET /contents/(.+)")
    def _contents(self, request, path):
        name = f"{request.query.get('ref', self.hub.branch)}:{path}"
        done = subprocess.run(["git", "cat-file", "blob", name], cwd=self.hub.path, capture_output=True)
        if done.returncode:
            raise Refusal(404, "Not Found")
        content = base64.b64encode(done.stdout).decode()
        return {"type": "file", "path": path, "url": f"{API}/contents/{path}", "encoding": "base64", "content": content}

    @route(r"GET /issues")
    def _list_issues(self, request):
        found = [each for each in self.issues.values() if request.query.get("state", "open") in ("all", each["state"])]
        return found if request.query.get("direction") == "asc" else found[::-1]

    @route(r"POST /issues")
    def _create_issue(self, request):
        return self.open_issue(request.login, request.json()["title"], request.json().get("body"))

    @route(r"GET /issues/(\d+)")
    def _get_issue(self, _, number):
        return self._issue(number)

    @route(r"PATCH /(issues|pulls)/(\d+)")
    def _edit(self, request, kind, number):
        changes = request.json()
        self._issue(number).update({name: _checked(changes[name]) for name in ("title", "body") if name in changes})
        if changes.get("state") == "closed":
            self.close(number, request.login)
        return self._pull(number) if kind == "pulls" else self._issue(number)

    @route(r"GET /issues/(\d+)/comments")
    def _list_comments(self, request, number):
        self._issue(number)
        return [each for each in self.comments_on(number) if each["updated_at"] >= request.query.get("since", "")]

    @route(r"POST /issues/(\d+)/comments")
    def _create_comment(self, request, number):
        return self.say(number, request.login, request.json()["body"])

    @route(r"PATCH /issues/comments/(\d+)")
    def _edit_comment(self, request, key):
        self.comments[key] |= {"body": _checked(request.json()["body"]), "updated_at": self._time()}
        return self.comments[key]

    @route(r"GET /pulls")
    def _list_pulls(self, request):
        pulls, head = self.pulls(request.query.get("state", "open"))[::-1], request.query.get("head")
        return [
            p for p in pulls if head in (None, f"{p['head']['repo']['full_name'].split('/')[0]}:{p['head']['ref']}")
        ]

    @route(r"POST /pulls")
    def _create_pull(self, request):
        if request.login == BOT and not self.may_open_pulls:
            raise Refusal(403, "GitHub Actions is not permitted to create or approve pull requests.")
        asked = request.json()
        return self.open_pull(request.login, asked["head"], asked["title"], asked.get("body"))

    @route(r"GET /pulls/(\d+)")
    def _get_pull(self, _, number):
        return self._pull(number)

    @route(r"GET /pulls/(\d+)/files")
    def _list_files(self, _, number):
        return self._files(number)

    @route(r"PUT /pulls/(\d+)/merge")
    def _merge(self, request, number):
        if self.unsettled_merges:
            self.unsettled_merges -= 1
            raise Refusal(405, "Base branch was modified. Review and try the merge again.")
        return {"merged": True, "sha": self.merge(number, request.login, request.json().get("sha"))}

    @route(r"GET /git/refs?/(.+)")
    def _get_ref(self, _, name):
        if not (sha := self._sha(f"refs/{name}")):
            raise Refusal(404, "Not Found")
        return {"ref": f"refs/{name}", "url": f"{API}/git/refs/{name}", "object": {"type": "commit", "sha": sha}}

    @route(r"POST /git/refs")
    def _create_ref(self, request):
        if self._sha(name := request.json()["ref"]):
            raise Refusal(422, "Reference already exists")
        git(self.hub.path, "update-ref", name, request.json()["sha"])
        return self._get_ref(request, name.removeprefix("refs/"))

    @route(r"PATCH /git/refs/(.+)")
    def _move_ref(self, request, name):
        self._get_ref(request, name)
        git(self.hub.path, "update-ref", f"refs/{name}", request.json()["sha"])
        return self._get_ref(request, name)

    @route(r"DELETE /git/refs/(.+)")
    def _delete_ref(self, _, name):
        if not self._sha(f"refs/{name}"):
            raise Refusal(422, "Reference does not exist")
        git(self.hub.path, "update-ref", "-d", f"refs/{name}")

    @route(r"GET /git/commits/(\w+)")
    def _get_commit(self, _, sha):
        tree = self._sha(f"{sha}^{{tree}}")
        return {"sha": sha, "url": f"{API}/git/commits/{sha}", "tree": {"sha": tree, "url": f"{API}/git/trees/{tree}"}}

    @route(r"POST /git/trees")
    def _create_tree(self, request):
        def plumb(*args, text=""):
            env = os.environ | {"GIT_INDEX_FILE": str(self.hub.folder / "api-index")}
            done = subprocess.run(["git", *args], cwd=self.hub.path, env=env, input=text.encode(), capture_output=True)
            assert not done.returncode, done.stderr
            return done.stdout.decode().strip()

        plumb("read-tree", request.json()["base_tree"])
        for file in request.json()["tree"]:
            blob = plumb("hash-object", "-w", "--stdin", text=file["content"])
            plumb("update-index", "--add", "--cacheinfo", f"{file['mode']},{blob},{file['path']}")
        sha = plumb("write-tree")
        return {"sha": sha, "url": f"{API}/git/trees/{sha}"}

    @route(r"POST /git/commits")
    def _create_commit(self, request):
        asked = request.json()
        parents = [part for parent in asked["parents"] for part in ("-p", parent)]
        sha = git(self.hub.path, "commit-tree", asked["tree"], *parents, "-m", asked["message"])
        return self._get_commit(request, sha)

    def _issue(self, number):
        if number not in self.issues:
            raise Refusal(404, "Not Found")
        return self.issues[number]

    def _pull(self, number):
        if "head" not in (issue := self._issue(number)):
            raise Refusal(404, "Not Found")
        if issue["state"] == "open":
            issue["head"]["sha"] = self._sha(f"refs/heads/{issue['head']['ref']}") or issue["head"]["sha"]
            issue["base"]["sha"] = self.hub.head()
        return issue | {"url": f"{API}/pulls/{number}", "issue_url": issue["url"]}

    def _files(self, number):
        pull = self._pull(number)
        changes = git(self.hub.path, "diff", "--name-status", "-M", f"{pull['base']['sha']}...{pull['head']['sha']}")
        words = {"A": "added", "D": "removed", "R": "renamed"}
        return [
            {"filename": paths[-1], "status": words.get(status[0], "modified")}
            | ({"previous_filename": paths[0]} if status[0] == "R" else {})
            for status, *paths in (line.split("\t") for line in changes.splitlines())
        ]

    def _sha(self, name):
        return git(self.hub.path, "rev-parse", "-q", "--verify", name, check=False)

    def _time(self):
        return self.now().astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def _personal(request):
    if request.login == BOT:
        raise Refusal(403, "Resource not accessible by integration")


def _checked(body):
    if len(body or "") > 65_536:
        raise Refusal(422, "Body is too long (maximum is 65536 characters)")
    return body


def _page(request, items):
    size, page = int(request.query.get("per_page", 30)), int(request.query.get("page", 1))
    query = "&".join(f"{name}={value}" for name, value in (request.query | {"page": page + 1}).items())
    more = {"Link": f'<https://api.github.com{request.path}?{query}>; rel="next"'} if len(items) > page * size else {}
    return Response(200, items[(page - 1) * size : page * size], more)
