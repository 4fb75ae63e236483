"""The exports of annotation tools as plain tables. Doccano's are plain already."""
