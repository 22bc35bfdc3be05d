"""The location of every file and directory in a workspace. dvc.yaml declares the same paths to DVC."""

from dataclasses import dataclass
from pathlib import Path

from mogao.errors import MogaoError
from mogao.params.base import PARAMS_FILE


@dataclass(frozen=True)
class WorkspacePaths:
    """The paths below a workspace's `root`, which is the working directory of every stage."""

    root: Path = Path()

    # Kept in git.

    @property
    def params_file(self) -> Path:
        """The user's settings."""
        return self.root / PARAMS_FILE

    @property
    def dvc_file(self) -> Path:
        """The graph of stages."""
        return self.root / "dvc.yaml"

    @property
    def dvc_lock_file(self) -> Path:
        """DVC's hashes of each stage's inputs and outputs."""
        return self.root / "dvc.lock"

    @property
    def version_file(self) -> Path:
        """The record of the mogao installation that dvc.lock and the template files belong to."""
        return self.root / "mogao.lock"

    @property
    def flows_file(self) -> Path:
        """The script that serves the Prefect flows."""
        return self.root / "flows" / "pipeline.py"

    @property
    def curation(self) -> Path:
        """The directory of decisions, releases and votes."""
        return self.root / "curation"

    def get_stage_script(self, stage: str) -> Path:
        """Return the script that DVC runs for `stage`."""
        return self.root / "stages" / f"{stage}.py"

    # Stage outputs, in the order of the graph.

    @property
    def data(self) -> Path:
        """The directory of the raw store and of most stage outputs."""
        return self.root / "data"

    @property
    def raw_store(self) -> Path:
        """Every image ever imported. It only grows, and DVC never deletes it."""
        return self.data / "raw"

    @property
    def fingerprints(self) -> Path:
        """The fingerprint stage's output."""
        return self.data / "fingerprint"

    def get_snapshot(self, collection: str) -> Path:
        """Return the crawl stage's output: a manifest and images."""
        return self.data / "crawl" / collection

    def get_snapshot_images(self, collection: str) -> Path:
        """Return the directory of a snapshot's images, which are named by their hashes."""
        return self.get_snapshot(collection) / "pictures"

    def get_catalog(self, collection: str) -> Path:
        """Return the catalog stage's output."""
        return self.data / "catalog" / collection

    def get_catalog_images_file(self, collection: str) -> Path:
        """Return the file with each readable image's metadata."""
        return self.get_catalog(collection) / "pictures.jsonl"

    def get_screening_file(self, collection: str) -> Path:
        """Return the file with each image's candidate tiles."""
        return self.get_catalog(collection) / "screened.jsonl"

    @property
    def matches_file(self) -> Path:
        """The dedupe stage's output: pairs of images that show the same surface."""
        return self.data / "dedupe" / "matches.jsonl"

    @property
    def splits(self) -> Path:
        """The split stage's output, with a directory for each collection."""
        return self.data / "split"

    def get_split(self, collection: str) -> Path:
        """Return the split stage's directory for `collection`."""
        return self.splits / collection

    def get_assignments_file(self, collection: str) -> Path:
        """Return the file with each image's group, split and tiles."""
        return self.get_split(collection) / "placements.jsonl"

    def get_tiles_file(self, collection: str) -> Path:
        """Return the tiles stage's output."""
        return self.data / "tiles" / f"{collection}.jsonl"

    def get_lines_file(self, collection: str) -> Path:
        """Return the lines stage's output."""
        return self.data / "lines" / f"{collection}.parquet"

    def get_masks_file(self, mask_type: str) -> Path:
        """Return the masks stage's output."""
        return self.data / "masks" / f"{mask_type}.parquet"

    def get_shards(self, collection: str) -> Path:
        """Return the directory of a collection's Parquet shards."""
        return self.data / "shards" / collection

    def get_card_file(self, collection: str) -> Path:
        """Return a collection's dataset card."""
        return self.data / "shards" / f"{collection}.md"

    @property
    def models(self) -> Path:
        """The directory of all runs."""
        return self.root / "models"

    def get_run(self, collection: str, run_name: str) -> Path:
        """Return the train stage's output: a run's settings and weights."""
        return self.models / collection / run_name

    def get_training_metrics_file(self, collection: str, run_name: str) -> Path:
        """Return the train stage's file for `dvc metrics`."""
        return self.data / "train" / collection / f"{run_name}.json"

    @property
    def evaluations(self) -> Path:
        """The directory of all scores."""
        return self.data / "evaluate"

    def get_evaluation(self, collection: str, run_name: str) -> Path:
        """Return the evaluate stage's output."""
        return self.evaluations / collection / run_name

    @property
    def reports(self) -> Path:
        """The report stage's output."""
        return self.root / "reports"

    @property
    def report_file(self) -> Path:
        """The report's page."""
        return self.reports / "index.html"

    # Local state, which neither git nor DVC stores.

    @property
    def local_state(self) -> Path:
        """The directory of all local state."""
        return self.root / ".mogao"

    @property
    def run_lock_file(self) -> Path:
        """The file that a running mogao locks."""
        return self.local_state / "run.lock"

    @property
    def prefect_home(self) -> Path:
        """Prefect's database of flow runs."""
        return self.local_state / "prefect"

    @property
    def checkpoints(self) -> Path:
        """The directory of all unfinished trainings."""
        return self.local_state / "checkpoints"

    def get_checkpoints(self, collection: str, run_name: str) -> Path:
        """Return the directory of one run's checkpoints."""
        return self.checkpoints / collection / run_name

    @property
    def weight_backups(self) -> Path:
        """The copies of every finished run."""
        return self.local_state / "weights"

    @property
    def cache(self) -> Path:
        """Results by content hash. It is safe to delete."""
        return self.local_state / "cache"

    @property
    def fingerprint_history(self) -> Path:
        """Earlier fingerprints by MD5, from which `mogao status` names what changed."""
        return self.cache / "fingerprints"

    @property
    def shard_cache(self) -> Path:
        """Hard links to the last shards."""
        return self.cache / "shards"

    def get_previous_shards(self, collection: str) -> Path:
        """Return the hard links to the shards that existed when the pipeline started."""
        return self.shard_cache / ".previous" / collection  # no collection's name starts with a dot

    @property
    def dvc_local_config_file(self) -> Path:
        """DVC's settings for this machine."""
        return self.root / ".dvc" / "config.local"

    @property
    def dvc_claims_file(self) -> Path:
        """DVC's list of the processes that read or write each path."""
        return self.root / ".dvc" / "tmp" / "rwlock"


def find_enclosing_workspace() -> WorkspacePaths | None:
    """Return the workspace that contains the working directory, if there is one."""
    for directory in (Path.cwd(), *Path.cwd().parents):
        paths = WorkspacePaths(directory)
        if paths.dvc_file.is_file() and paths.params_file.is_file():
            return paths
    return None


def require_workspace() -> WorkspacePaths:
    """Return the workspace that contains the working directory, or raise `MogaoError`."""
    if paths := find_enclosing_workspace():
        return paths
    raise MogaoError(f"{Path.cwd()} is not a workspace. Change to one, or create one with `mogao init DIR`.")
