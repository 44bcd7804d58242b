# ruff: noqa: TID251 (lazy_loader reads relative imports, which ruff takes for those of `engine`)
from .api import embed as embed
from .api import measure as measure
from .api import pack as pack
from .api import power_spectrum as power_spectrum
from .api import save_images as save_images
from .api import score as score
from .api import score_corpus as score_corpus
from .api import segment as segment
from .core.errors import IncompleteError as IncompleteError
from .core.errors import PixmetricsError as PixmetricsError
from .core.errors import PixmetricsWarning as PixmetricsWarning
from .core.outcome import Outcome as Outcome
from .curation.distance import distance as distance
from .curation.duplicates import duplicates as duplicates
from .embeddings.ensemble import Ensemble as Ensemble
from .embeddings.similarity import similar as similar
from .embeddings.similarity import similarity_test as similarity_test
from .evolution.growing import evolve as evolve
from .evolution.strategy import Evolution as Evolution
from .evolution.success import success as success
from .metrics.record import Column as Column
from .metrics.record import Metric as Metric
from .metrics.record import Planes as Planes
from .metrics.record import metric as metric
from .nets.options import Codes as Codes
from .pictures.explanation import explain as explain
from .pictures.report import report as report
from .statistics.comparison import compare as compare
from .statistics.comparison import percentiles as percentiles
from .surrogates.null import null as null
from .timing.throughput import bench as bench
from .viewing.clusterfix import fixations as fixations
from .viewing.gaze import gaze as gaze
from .viewing.labels import category_contrast as category_contrast
from .viewing.labels import label_enrichment as label_enrichment

__version__: str
