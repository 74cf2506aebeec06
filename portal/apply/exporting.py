"""Exporting all configuration, as the file that applying takes."""

from portal.apply.kinds import KINDS
from registry.lib import yamltext
from registry.lib.read_transactions import read_transaction
from registry.transfer import exporting


def export(*, everything: bool) -> str:
    """Without `everything`, it has only the bundles and routes, and is for an import."""
    with read_transaction():
        if not everything:
            return exporting.export()
        document = exporting.document_of({kind.list_name: kind.read_for_export() for kind in KINDS})
    return yamltext.dump(document, with_blocks=True)
