# crd-ref-docs writes docs/api-reference.md from api/v1, with this file and reference.tpl.
processor:
  ignoreFields: [TypeMeta$]
