"""Every setting, with its default."""

from datetime import time
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator
from pydantic_settings import BaseSettings, NoDecode, PydanticBaseSettingsSource, SettingsConfigDict

from dispatcher.config.checkouts import CheckoutPaths, checkout_at
from dispatcher.config.repository_urls import host_of, is_path, local_folder
from dispatcher.config.validation import load_plugin, validated
from dispatcher.config.values import (
    Address,
    AnyCase,
    CommandIfAny,
    ConfigPath,
    ConstraintTable,
    Dollars,
    FilePattern,
    HostAndPort,
    InsidePath,
    NetworkEntry,
    RegularExpression,
    Repository,
    SandboxMode,
    Seconds,
    Variable,
    Workdir,
)
from dispatcher.config.window import Window
from dispatcher.domain.budget import Cap, Prices, Scope
from dispatcher.domain.constraints import Constraints
from dispatcher.domain.finish_watch import WatchRules
from dispatcher.errors import UsageError
from engines.contract import Engine

_TESTS = (
    *("test/", "tests/", "spec/", "__tests__/", "__snapshots__/", "testdata/", "conftest.py", "tests.py"),
    *("test.js", "test.mjs", "test.cjs", "test.ts", "test.py", "tests.rs", "__mocks__/", "__fixtures__/"),
    *("test_*.py", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb", "*Test.java", "*Tests.cs"),
)

ClarifyMode = Annotated[Literal["off", "propose", "auto"], AnyCase]


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True)


class GitHubAccess(FrozenModel):
    url: Address = "https://api.github.com"
    token_env: Variable = "GITHUB_TOKEN"


class PullRequests(GitHubAccess):
    """A project's `pull_requests` setting."""

    model_config = ConfigDict(extra="forbid")

    repo: str | None = Field(None, pattern=r"^[\w.-]+/[\w.-]+$")  # where they are opened
    forge: Annotated[str, AnyCase] = "github"
    follow: bool = False  # `work` acts on its reviews, checks, conflicts and closing
    max_follow_ups: int = Field(3, ge=0)
    drafts: bool = True
    # By default those for a contributor's agreement or sign-off, which no change to the code can mend.
    ignore_checks: tuple[str, ...] = ("cla", "cla/*", "cla-*", "*/cla", "*/cla-*", "easycla", "dco")


class SandboxAccess(FrozenModel):
    """What a project's commands, or a lane's engine, may use beyond the tree."""

    writable: tuple[ConfigPath, ...] = ()
    readable: tuple[ConfigPath, ...] = ()
    hidden: tuple[ConfigPath, ...] = ()
    memory_mb: int | None = Field(None, ge=1)
    network: tuple[NetworkEntry, ...] = ()


class Project(SandboxAccess):
    """A `[projects.NAME]` table."""

    # Empty only while a tracker is still to supply them, or the gate is still to be found.
    repo: Repository = ""
    gate: CommandIfAny = ""
    upstream: Repository | None = None  # what `repo` is a fork of. It has the base, and is never pushed to
    pull_requests: Annotated[
        PullRequests | None,
        BeforeValidator(lambda on: {True: {}, False: None}[on] if isinstance(on, bool) else on),
    ] = None
    base: str | None = None
    checkout: ConfigPath | None = None  # the maintainer's own clone, whose git settings apply
    merge: Annotated[Literal["merge", "squash"], AnyCase] = "merge"
    signoff: bool = False
    commit_pattern: RegularExpression | None = None  # that the subject of a result has to match
    workdir: Workdir = ""  # the folder in which `setup`, the gate and the engine start
    setup: str | None = None
    setup_inputs: tuple[str, ...] = ()
    lane: str | None = None
    clarify: ClarifyMode | None = None  # by default as at the top level, and so is the next
    clarify_lane: str | None = None
    gate_timeout_seconds: Seconds = 900
    setup_timeout_seconds: Seconds = 900
    parallel_gates: bool | None = None  # by default where the sandbox keeps them apart
    gate_network: bool = True
    hold_on_red_base: bool = False
    tests: tuple[str, ...] = _TESTS
    test_reports: tuple[FilePattern, ...] = ()
    cross_check: bool = True
    pins: tuple[str, ...] = ()
    copy_paths: tuple[InsidePath, ...] = Field((), alias="copy")
    copy_from: ConfigPath = Path()
    environment: str | None = None
    production: bool = False
    constraints: ConstraintTable = {}
    lfs: Annotated[Literal["fetch", "pointers"], AnyCase] = "fetch"
    env: dict[Variable, str] = {}
    pass_env: tuple[Variable, ...] = ()
    inherit_env: tuple[Variable, ...] = ()

    @property
    def is_local(self) -> bool:
        """Whether `repo` is a path, and not a URL."""
        return is_path(self.repo)

    @property
    def git_host(self) -> str | None:
        return host_of(self.repo)

    @property
    def base_repo(self) -> str:
        """The repository that has the base."""
        return self.upstream or self.repo

    @property
    def opens_drafts(self) -> bool:
        """Whether unfinished work gets a pull request. An upstream is sent none unless `drafts` is set."""
        settings = self.pull_requests
        return bool(
            settings and settings.drafts and (not self.upstream or "drafts" in settings.model_fields_set)
        )

    @property
    def is_production(self) -> bool:
        return self.production or (self.environment or "").lower() == "production"

    @property
    def bounds(self) -> Constraints:
        """The project's `constraints`, checked and typed."""
        return Constraints.from_mapping(self.constraints)

    @property
    def is_checkout(self) -> bool:
        return self.is_local and Path(self.repo, ".git").exists()

    @property
    def local_paths(self) -> CheckoutPaths | None:
        """Where `repo` is, if it is on this machine. It may be named by a path or by a file:// URL."""
        folder = local_folder(self.repo)
        return checkout_at(folder.parent if folder.name == ".git" else folder) if folder else None

    @property
    def local_folders(self) -> list[Path]:
        """The maintainer's `checkout`, and `repo` if that is on this machine."""
        paths = self.local_paths
        return [folder for folder in (self.checkout, paths.root if paths else None) if folder]

    @property
    def git_dir(self) -> Path | None:
        """The folder that holds the branches of a `repo` on this machine."""
        paths = self.local_paths
        return paths.common_dir if paths else None


class McpServer(FrozenModel):
    """One of a lane's `mcp_servers`."""

    model_config = ConfigDict(extra="forbid")

    command: tuple[str, ...] = Field(min_length=1)
    env: dict[Variable, str] = {}
    pass_env: tuple[Variable, ...] = ()
    timeout_seconds: Seconds = 120  # for its start, and for each call


class LaneLimits(SandboxAccess):
    """The keys that every lane has, whatever its engine."""

    engine: Annotated[str, AnyCase]
    max_iterations: int = Field(500, ge=1)
    wall_clock_seconds: Seconds = 3600
    max_requests: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    max_cost_usd: Dollars | None = None
    review_with: str | None = None
    spin_iterations: int = Field(WatchRules.spin_iterations, ge=1)
    max_nudges: int = Field(WatchRules.max_nudges, ge=0)
    patience: int = Field(WatchRules.patience, ge=0)
    max_research_iterations: int = Field(WatchRules.max_research_iterations, ge=2)
    first_output_seconds: Seconds | None = None
    silence_seconds: Seconds | None = None
    exit_grace_seconds: Seconds = 10
    checkpoint_seconds: Seconds = 30
    concurrency: int | None = Field(None, ge=1)
    account: str | None = None
    input_usd_per_million: Dollars | None = None
    output_usd_per_million: Dollars | None = None
    cached_usd_per_million: Dollars | None = None
    escalate_to: str | None = None
    escalate_unclaimed: bool = False
    provider_tools: tuple[str, ...] = ()
    mcp_servers: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$")], McpServer] = {}
    env: dict[Variable, str] = {}
    pass_env: tuple[Variable, ...] = ()
    inherit_env: tuple[Variable, ...] = ()

    @model_validator(mode="after")
    def _has_both_prices_or_neither(self) -> Self:
        if (self.input_usd_per_million is None) != (self.output_usd_per_million is None):
            raise ValueError("give both input_usd_per_million and output_usd_per_million, or neither")
        return self


class CandidatesTable(FrozenModel):
    """The keys of a lane that has `candidates` in place of an engine."""

    candidates: tuple[str, ...]
    stop_at_proven: bool = False
    max_requests: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)
    max_cost_usd: Dollars | None = None
    concurrency: int | None = Field(None, ge=1)
    escalate_to: str | None = None
    escalate_unclaimed: bool = False


class Lane(LaneLimits):
    """A `[lanes.NAME]` table: an engine, its settings and its limits. Or else a `CandidatesTable`."""

    options: dict[str, Any] = {}  # the table's other keys, which belong to the engine
    candidates: tuple[str, ...] = ()  # if it has any, `engine` is empty
    stop_at_proven: bool = False

    @property
    def rules(self) -> WatchRules:
        return WatchRules(self.spin_iterations, self.max_nudges, self.patience, self.max_research_iterations)

    @property
    def prices(self) -> Prices | None:
        if self.input_usd_per_million is None or self.output_usd_per_million is None:
            return None
        cached = (
            self.input_usd_per_million if self.cached_usd_per_million is None else self.cached_usd_per_million
        )
        return Prices(self.input_usd_per_million, self.output_usd_per_million, cached)

    @property
    def budget(self) -> Cap:
        return Cap(self.max_cost_usd, self.max_tokens, self.max_requests)

    def build_engine(self, name: str) -> Engine[Any]:
        """Load the lane's engine and check its settings. `name` is the lane's, for error messages."""
        kind: type[Engine[Any]] = load_plugin("dispatcher.engines", self.engine, f"lanes.{name}.engine")
        if self.mcp_servers and not kind.takes_tools:
            raise UsageError(f"lanes.{name}.mcp_servers: the {self.engine} engine cannot be given tools")
        return kind(validated(kind.Settings, self.options, f"lanes.{name}", LaneLimits.model_fields))


class GlobalSettings(BaseSettings):
    """The top-level keys. `DISPATCHER_<KEY>` in the environment overrides each."""

    model_config = SettingsConfigDict(env_prefix="DISPATCHER_", env_ignore_empty=True, frozen=True)

    state_dir: Path = Path(".dispatcher")
    poll_seconds: Seconds = 30
    concurrency: int = Field(1, ge=1)
    sandbox: SandboxMode = "bubblewrap"
    home: Annotated[Literal["readable", "private"], AnyCase] = "private"
    default_lane: str | None = None
    clarify: ClarifyMode = "off"
    clarify_lane: str | None = None
    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"
    window: Annotated[
        Window | None, NoDecode, PlainValidator(lambda text: Window.parse(text) if text else None)
    ] = None
    last_start_minutes: float = Field(15, ge=0)
    max_item_cost_usd: Dollars | None = None
    max_item_tokens: int | None = Field(None, ge=0)
    max_night_cost_usd: Dollars | None = None
    max_night_tokens: int | None = Field(None, ge=0)
    max_unreviewed: int | None = Field(None, ge=1)
    min_free_mb: int = Field(500, ge=0)
    keep_days: float = Field(30, ge=0)

    @property
    def item_cap(self) -> Cap:
        return Cap(self.max_item_cost_usd, self.max_item_tokens)

    @property
    def night_cap(self) -> Cap:
        return Cap(self.max_night_cost_usd, self.max_night_tokens)

    @property
    def caps(self) -> list[tuple[Scope, Cap]]:
        return [(Scope.ITEM, self.item_cap), (Scope.NIGHT, self.night_cap)]

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


class Notify(FrozenModel):
    """The `[notify]` table."""

    urls: tuple[str, ...] = ()
    urls_env: Variable | None = None
    digest_at: time = time(7)  # when the night ends, if there is no window


class Fleet(FrozenModel):
    """The `[fleet]` table, which says how to reach the Temporal server."""

    address: HostAndPort = "127.0.0.1:7233"
    namespace: str = Field("default", min_length=1)
    prefix: str = Field("dispatcher", pattern=r"^[\w.-]+$")  # of its task queues
    api_key_env: Variable | None = None
    tls: bool | None = None
    tls_ca: ConfigPath | None = None
    tls_cert: ConfigPath | None = None
    tls_key: ConfigPath | None = None
    heartbeat_seconds: float = Field(10, gt=0, le=60)

    @property
    def uses_tls(self) -> bool:
        return bool(self.api_key_env or self.tls_ca or self.tls_cert) if self.tls is None else self.tls

    @model_validator(mode="after")
    def _has_cert_and_key_or_neither(self) -> Self:
        if (self.tls_cert is None) != (self.tls_key is None):
            raise ValueError("give both tls_cert and tls_key, or neither")
        return self
