# With `pre-commit install`, each commit runs the quick linters on its files. They are the project's
# own, so they are the versions that CI has.
repos:
  - repo: local
    hooks:
      - id: lint
        name: tools/lint.sh --quick
        entry: tools/lint.sh --quick
        language: script
        require_serial: true
