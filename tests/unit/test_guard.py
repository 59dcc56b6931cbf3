"""The classifier, on strings. None of these is ever run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines.guard.dangers import dangers

DANGEROUS = {
    "history": [
        "git push --force",
        "git -C lib push -f origin main",
        "git push origin +main",
        "git push origin :main",
        "git push --force-with-lease=main origin",
        "make test && /usr/bin/git push --delete origin old",
        "gh repo delete acme/widgets --yes",
    ],
    "files": [
        "rm -rf /",
        "rm -rf /*",
        "rm -fr ~",
        'rm -r -f "$HOME"/',
        "rm -rf ${HOME}/projects",
        "sudo -u root rm -rf --no-preserve-root /",
        "rm -rf ../..",
        "cd /etc && rm passwd",
        "cd; rm -rf *",
        "rm -rf /tmp/*",
        "find ~ -name '*.py' -delete",
        "bash -lc 'rm -rf ~'",
        'echo "$(rm -rf ~)"',
        "echo `rm -rf ~`",
        "if true; then\n  X=1 env -i timeout 5 \\rm \\\n -rf /usr; fi",
        "# it's fine\nrm -rf /var/lib",
        "sh <<EOF\nrm -rf /home\nEOF",
        "ssh -p 22 box 'rm -rf data'",
        "ls | sort | head\nrm -rf ~ && echo done",
        "echo $((1 << 4))\nrm -rf ~",
        "cat <<E > notes; rm -rf ~\ntext\nE",
        "dd if=/dev/zero of=/dev/sda",
        "find -L ~ -type f -delete",
        "find ~ -type f | xargs rm -f",
        "mkfs.ext4 /dev/sdb1",
    ],
    "cloud": [
        "aws --region eu-west-1 ec2 terminate-instances --instance-ids i-1",
        "aws s3 rm s3://bucket --recursive",
        "uv run aws s3 rb s3://bucket",
        "aws rds delete-db-instance",
        "gcloud compute instances delete web",
        "az group delete -n prod",
        "heroku apps:destroy shop",
    ],
    "cluster": ["kubectl -n prod delete ns shop", "helm uninstall shop", "ls | xargs -n 1 kubectl delete -f"],
    "infrastructure": [
        "terraform -chdir=infra destroy",
        "tofu apply -destroy",
        "npx cdk destroy",
        "pulumi destroy",
    ],
    "database": [
        'psql -h db -c "DROP TABLE users"',
        "mysql -e 'truncate table users'",
        "echo 'drop database shop;' | psql",
        "psql <<'SQL'\nDELETE FROM users;\nSQL",
        "psql <<< 'DROP SCHEMA public'",
        "sqlite3 ~/notes.db 'DROP TABLE notes'",
        "dropdb shop",
        'docker compose exec -T db psql -c "DROP DATABASE shop"',
        """psql -c 'DELETE FROM "users"'""",
        "redis-cli FLUSHALL",
        "mongosh --eval 'db.dropDatabase()'",
    ],
}
HARMLESS = [
    "rm -rf build node_modules ./dist/*",
    "rm -rf /state/trees/1/tree/build $PWD/out",
    "cd src && rm -r ../build",
    "rm -rf /tmp/scratch $TMPDIR/* $(mktemp -d)",
    "rm -f out.log 2>/dev/null >/dev/stderr",
    "find . -name '*.pyc' -delete",
    "find / -name python",
    "git push origin fix-force",
    "git commit -m 'never git push --force'",
    "git stash push -m wip; git reset --hard; git clean -fd",
    "echo 'rm -rf /' > notes.txt",
    "grep -rn 'DROP TABLE' migrations",
    "cat > migration.sh <<'EOF'\nrm -rf /\nterraform destroy\nEOF\nchmod +x migration.sh",
    "ls # rm -rf /",
    "sqlite3 test.db 'DROP TABLE notes'",
    "psql -c 'DELETE FROM users WHERE id = 1'",
    "terraform plan -destroy",
    "kubectl get pods; kubectl delete pod one --dry-run=client",
    "aws s3 ls",
    "cd /usr/src && make && cd - && rm -rf build",
    "(cd .. && ls); rm x.o",
    "ssh box uptime; rm -f out.txt",
    "find . -name '*.o' | xargs rm",
    "psql <<SQL\nDELETE FROM jobs\nWHERE id = 3;\nSQL",
    "dd if=/dev/zero of=/dev/null count=1",
]


def found(script):
    return set(dangers(script, "/state/trees/1/tree", "/tmp/run-1", "/state/trees/1/tree"))


@pytest.mark.parametrize(
    ("kind", "script"), [(kind, s) for kind, scripts in DANGEROUS.items() for s in scripts]
)
def test_what_destroys_something_beyond_the_worktree_is_recognised(kind, script):
    assert found(script) == {kind}


@pytest.mark.parametrize("script", HARMLESS)
def test_everyday_commands_and_mere_mentions_are_let_through(script):
    assert found(script) == set()


@given(
    st.lists(
        st.sampled_from([*"'\"\\`$()|&;<>#\n -", "<<E", "E", "cd", "sh", "sudo", "ssh", "find", "-c", "ls"])
    )
)
def test_no_syntax_breaks_it_or_hides_the_line_before(pieces):
    assert "infrastructure" in found("terraform destroy\n" + "".join(pieces))
