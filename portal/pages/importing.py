"""Importing in the browser: first a preview, in which placeholders get their values."""

from django.http import HttpRequest, HttpResponse

from portal.pages.base import author, for_admins, page
from registry.lib.documents import InvalidDocument, decode_text
from registry.secrets.encryption import UnreadableSecret, decrypt, encrypt
from registry.transfer.files import UnreadableFile
from registry.transfer.importing import import_file


@for_admins
def import_page(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return page(request, "import", {})
    form, upload = request.POST, request.FILES.get("file")
    is_confirmed, typed = "sealed" in form, form.get("text", "")
    values = dict(zip(form.getlist("placeholder"), form.getlist("value"), strict=False))
    try:
        text = decode_text(upload.read()) if upload else typed
        text = decrypt(form["sealed"]) if is_confirmed else text
        by = author(request, "by an import")
        lines = import_file(text.encode(errors="replace"), values, by, dry_run=not is_confirmed)
    except (UnreadableFile, UnreadableSecret) as error:
        return page(request, "import", {"error": error, "text": typed})
    except InvalidDocument as error:
        return page(request, "import", {"error": f"The file is {error}.", "text": typed})
    context = {
        "lines": lines,
        "is_done": is_confirmed,
        # The file's secrets must not stand in the page.
        "sealed": "" if is_confirmed else encrypt(text),
        "needed": list(dict.fromkeys(name for line in lines for name in line.needed)),
    }
    return page(request, "import", context)
