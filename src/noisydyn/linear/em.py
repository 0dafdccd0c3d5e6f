def improve_by_em(search, point):
    raise NotImplementedError
