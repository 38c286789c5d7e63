"""A repository's secrets and settings, which only its owner's token can reach."""

from bot.adapters.github import GitHub


class GitHubSettings(GitHub):
    def secret_names(self) -> set[str]:
        with self._reading("the names of the secrets"):
            return {each.name for each in self._repo.get_secrets()}

    def set_secret(self, name: str, value: str) -> None:
        """The value is encrypted here, with the repository's public key."""
        with self._writing(f"store the secret {name}"):
            self._repo.create_secret(name, value)

    def let_actions_open_pulls(self) -> None:
        with self._writing("let Actions open pull requests"):
            url = f"/repos/{self._name}/actions/permissions/workflow"
            self._client.requester.requestJsonAndCheck("PUT", url, input={"can_approve_pull_request_reviews": True})
