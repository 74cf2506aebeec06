class Refused(Exception):
    """Something that the user can put right. The message is for them."""

    status = 200


class Forbidden(Refused):
    status = 403


class Missing(Refused):
    """Also for what is another team's, which must look the same."""

    status = 404
