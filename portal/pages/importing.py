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
    form = request.POST
    upload = request.FILES.get("file")
    pasted = form.get("text", "")
    # The preview's form sends the file back, encrypted.
    is_confirmed = "sealed" in form
    values = dict(zip(form.getlist("placeholder"), form.getlist("value"), strict=False))
    try:
        text = decode_text(upload.read()) if upload else pasted
        if is_confirmed:
            text = decrypt(form["sealed"])
        raw = text.encode(errors="replace")
        results = import_file(
            raw, values, author(request, "by an import"), dry_run=not is_confirmed
        )
    except (UnreadableFile, UnreadableSecret) as error:
        return page(request, "import", {"error": error, "text": pasted})
    except InvalidDocument as error:
        return page(request, "import", {"error": f"The file is {error}.", "text": pasted})
    needed = [name for result in results for name in result.needed]
    context = {
        "results": results,
        "is_done": is_confirmed,
        # The file's secrets must not stand in the page.
        "sealed": "" if is_confirmed else encrypt(text),
        "needed": list(dict.fromkeys(needed)),
    }
    return page(request, "import", context)
