from apps.datasets.installation import writable_lake
from apps.datasets.tables import commit
from apps.orgs.erasure import sandbox_emptied
from apps.orgs.models import Sandbox


@sandbox_emptied.listen
def delete_folder(sandbox: Sandbox) -> None:
    # Counted as a commit, so that a database restored from before it is known to be too old.
    lake = writable_lake()
    with commit():
        pass
    lake.delete_folder(str(sandbox.pk))
