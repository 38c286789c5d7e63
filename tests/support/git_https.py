"""Serves a bare repository as a private one on github.com, through git's own HTTP back end."""

import base64
import os
import subprocess
from email.parser import BytesHeaderParser
from urllib.parse import urlsplit

from tests.support.github import ACTIONS_TOKEN, REPOSITORY
from tests.support.proxy import Response

URL = f"https://github.com/{REPOSITORY}"
_SIGNED_IN = "Basic " + base64.b64encode(f"x-access-token:{ACTIONS_TOKEN}".encode()).decode()


def serve_git(proxy, hub):
    def answer(request):
        if request.headers["Authorization"] != _SIGNED_IN:
            return Response(401, "Sign in", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(hub.path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "actions",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path.removeprefix(f"/{REPOSITORY}"),
            "QUERY_STRING": urlsplit(request.target).query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        output = subprocess.run(["git", "http-backend"], env=env, input=request.body, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(BytesHeaderParser().parsebytes(head))
        return Response(int(headers.pop("Status", "200")[:3]), body, headers)

    proxy.mount("github.com", answer)
