rules:
  # `$/` takes an action from the workflow's own commit, which for a pull request is the pull request's code.
  # `./` takes it from the checkout, which is always the default branch.
  self-repository:
    disable: true
