"""Data Prep."""

from apps.api import mapping_sets, prep
from apps.api.routing import route

BASE = "/data/foundation/conversion"
SETS, LANGUAGE = BASE + "/mappingSets", BASE + "/languages/el"

urlpatterns = [
    route("mapping-sets", SETS, mapping_sets.MappingSets),
    route("mapping-validate", SETS + "/validate", prep.Validate),
    route("mapping-preview", SETS + "/preview", prep.Preview),
    route("mapping-set", SETS + "/{mapping}", mapping_sets.OneMappingSet),
    route("mapping-rules", SETS + "/{mapping}/mappings", mapping_sets.Rules),
    route("mapping-rule", SETS + "/{mapping}/mappings/{rule}", mapping_sets.OneRule),
    route("expression-validate", LANGUAGE + "/validate", prep.ValidateExpression),
    route("functions", LANGUAGE + "/functions", prep.Functions),
    route("operators", LANGUAGE + "/operators", prep.Operators),
]
